"""Connectors transform observations, actions and batches. See docs/reference/connectors.md."""
