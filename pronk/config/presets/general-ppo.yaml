# The recipe for cheap steps with discrete actions and without images (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  name: ppo
  batch_steps: 1024
  minibatch_steps: 512
  epochs: 5
  max_lag: null
  optimizer: muon
  muon:
    momentum: 0.8
    lr_scale: 1
  lr: [[0, 2e-3], [400_000, 6e-4], [1_500_000, 1.5e-4]]
  value_lr_scale: 5
  entropy_weight: 0.01
model:
  activation: relu
  layer_norm: true
  shared: false
  normalize_observations: true
  normalize_values: true
stop:
  steps: 10_000_000
