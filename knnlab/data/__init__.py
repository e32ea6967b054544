"""From a table to a dataset: the roles of its columns, the order of its rows, and folds."""
