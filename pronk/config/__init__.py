"""The typed settings of a run, the presets, and the code that loads them."""
