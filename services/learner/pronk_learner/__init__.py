"""The learner: it admits and batches chunks, updates, publishes weights and checkpoints."""

PROGRAM = "pronk-learner"
