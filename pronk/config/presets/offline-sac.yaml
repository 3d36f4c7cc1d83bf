# The recipe for learning offline, with bounded Box actions (set dataset.path)
connectors:
  batch: [scale_rewards]
dataset:
  offline: true
algo:
  name: sac
  batch_steps: 1024
  minibatch_steps: 256
  replay_ratio: 16
  lr: 1e-3
  adam:
    eps: 1e-8
  average_updates: 500
  target_entropy: -2
  initial_temperature: 0.001
  save_replay: false
model:
  layers: [128, 128]
  activation: relu
  layer_norm: true
  normalize_observations: true
stop:
  steps: 250_000
