# The recipe for learning offline, with a Discrete action (set dataset.path)
connectors:
  batch: [scale_rewards]
dataset:
  offline: true
algo:
  name: dqn
  batch_steps: 1024
  minibatch_steps: 256
  replay_ratio: 16
  lr: 1e-3
  priority_exponent: 0
  average_updates: 500
  target_every_updates: 100
  epsilon: 0
  save_replay: false
model:
  layers: [128, 128]
  activation: relu
  layer_norm: true
  normalize_observations: true
stop:
  steps: 400_000
