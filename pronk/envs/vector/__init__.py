"""Batches of single-agent environments, with one module for each way of stepping them."""
