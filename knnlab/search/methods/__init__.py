"""Ways to find candidates. Each hands them to `best`, and `ladder` chooses among the fast ones."""
