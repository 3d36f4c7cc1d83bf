"""What leaves the learner: published weights, checkpoints, logs, metrics and advice."""
