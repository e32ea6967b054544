"""From a spec and its tables to what is searched: roles, the grid, folds, encoding."""
