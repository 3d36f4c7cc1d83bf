"""Scores that tell a trained policy from an untrained one, with room to spare."""

# Random play gets 22. The preset's policy swings from one update to the next, so that a single
# checkpoint can be at half of the mean that ended its run.
TRAINED_ON_CARTPOLE = 80
