"""The data of a run: spaces, chunks and batches, and arithmetic over the ranks that share them."""
