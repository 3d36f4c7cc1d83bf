"""What a saved CartPole policy must score once its run has reached a mean return of 450."""

# At the preset's own learning rate the policy swings from one update to the next, and the last
# checkpoint can be at half of that mean. Tests therefore end their runs at a lower rate.
STEADY_LR = 2e-3
STEADY_SCHEDULE = [[0, 1e-2], [100_000, STEADY_LR]]
TRAINED_ON_CARTPOLE = 350
