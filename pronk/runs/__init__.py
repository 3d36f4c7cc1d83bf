"""Run directories: a run's config, logs, checkpoints and result."""
