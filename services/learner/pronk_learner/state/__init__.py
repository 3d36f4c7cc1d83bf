"""State that the whole learner shares: the run's progress, its events, the clock and metrics."""
