"""`make gpu-check`: tests and measures a GPU, and writes one report."""
