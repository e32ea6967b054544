"""Ways to find a query's candidate rows. Each hands them to `top_k.py` to be measured."""
