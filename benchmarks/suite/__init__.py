"""Untuned Pronk beside tuned Stable-Baselines3, on tasks that others wrote."""
