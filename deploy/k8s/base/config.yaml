# The run: a preset to start from, and what differs from it. An `env: {id: ...}` with no preset, algo,
# model or connectors gets the recipe that `pronk train` would choose.
preset: cartpole
