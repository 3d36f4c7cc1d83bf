"""The learner: it batches actors' chunks, trains on them, publishes weights and saves checkpoints.

Start reading at loop.py.
"""

PROGRAM = "pronk-learner"
SERVICE = "pronk.v1.LearnerService"
