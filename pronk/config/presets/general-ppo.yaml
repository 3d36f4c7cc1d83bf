# The recipe for cheap steps with discrete actions and without images (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  name: ppo
  batch_steps: 1024
  lr: [[0, 1e-3], [500_000, 4e-4], [3_000_000, 1e-4]]
  value_lr_scale: 2
  entropy_weight: 0.01
model:
  activation: relu
  shared: false
  normalize_observations: true
  normalize_values: true
stop:
  steps: 10_000_000
