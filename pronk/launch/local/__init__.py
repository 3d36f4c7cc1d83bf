"""Runs the three services as processes on this machine."""
