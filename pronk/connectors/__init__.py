"""Connectors: the steps between an environment, the model and the loss. See docs/connectors.md."""
