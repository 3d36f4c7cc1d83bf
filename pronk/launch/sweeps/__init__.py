"""Grids, searches and populations: many ordinary runs, each in a folder of its own."""
