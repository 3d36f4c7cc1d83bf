# CartPole without its velocities, to a mean return of 400, with an LSTM (or set model.core)
env:
  id: StatelessCartPole-v0
connectors:
  observations: [previous_action]
  batch: [scale_rewards]
algo:
  unroll_steps: 16
  batch_steps: 512
  max_lag: 1
  lr: [[0, 4e-4], [1_000_000, 1e-4]]
  value_lr_scale: 6
  entropy_weight: 0.005
model:
  layers: [64]
  core: lstm
  gtrxl:
    memory_steps: 8
  shared: false
  normalize_observations: true
actors:
  count: 1
  envs_per_actor: 32
stop:
  return_mean: 400
  steps: 2_000_000
