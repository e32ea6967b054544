"""Studies: one grid over several tables and seeds, and what can be told from its scores."""
