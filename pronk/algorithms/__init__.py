"""The algorithms. The services know them only through the `Algorithm` in interface.py."""
