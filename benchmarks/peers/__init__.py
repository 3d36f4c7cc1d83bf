"""Pronk against other trainers, one after another on the same work."""
