# The run: a preset to start from, if any, and what differs from it.
preset: cartpole
