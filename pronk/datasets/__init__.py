"""Reads and writes logged episodes: Minari data sets, and tables of steps. It needs no torch."""
