"""Data-parallel training on several ranks. protos/pronk/v1/ranks.proto describes their roles."""
