"""The algorithms. Each is a pair of files: NAME.py, and its settings in NAME_config.py.

The settings are in a file of their own so that reading a config doesn't import torch. A new pair is
found by its name, with no list to add it to. The services use only the `Algorithm` in interface.py.
"""
