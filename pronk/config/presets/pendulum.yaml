# Pendulum to a mean return of -250
env:
  id: Pendulum-v1
connectors:
  batch: [scale_rewards]
algo:
  gamma: 0.95
  trace_lambda: 0.9
  unroll_steps: 8
  batch_steps: 256
  max_lag: 1
  lr: [[0, 1e-3], [1_000_000, 2e-4]]
  value_lr_scale: 4
  entropy_weight: 0
model:
  activation: relu
  shared: false
  normalize_observations: true
actors:
  envs_per_actor: 32
stop:
  return_mean: -250
  steps: 2_000_000
