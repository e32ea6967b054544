"""Evaluate configurations on folds, here or on Dask, and choose among the results."""
