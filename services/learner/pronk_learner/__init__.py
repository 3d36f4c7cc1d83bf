"""The learner: it admits and batches chunks, updates, publishes weights and checkpoints."""

PROGRAM = "pronk-learner"
SERVICE = "pronk.v1.LearnerService"
