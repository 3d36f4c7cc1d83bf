"""Runs a policy in environments. Actors, evaluation and loaded policies all use this."""
