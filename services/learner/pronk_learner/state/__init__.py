"""What the learner's parts share: the run's progress, its events, the clock and the counters."""
