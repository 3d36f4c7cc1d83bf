"""Batches of environments, all with the same rules at the end of an episode."""
