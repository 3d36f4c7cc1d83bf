"""Traces torch code into fixed graphs, which run without the cost of Python for each operation."""
