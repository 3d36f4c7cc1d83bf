"""A run's typed settings: their schema, the presets, and how both are read."""
