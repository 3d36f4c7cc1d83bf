# The recipe for R2D2, with a Discrete action and without images (set env.id)
connectors:
  observations: [previous_action]
  batch: [scale_rewards]
algo:
  name: r2d2
  unroll_steps: 20
  batch_steps: 320
  minibatch_steps: 320
  lr: [[0, 2e-3], [300_000, 5e-4]]
  adam:
    eps: 1e-6
  n_step: 3
  replay_start_steps: 2000
  target_every_updates: 50
  epsilon: [[0, 1.0], [20_000, 0.1], [200_000, 0.02]]
model:
  layers: [64]
  activation: relu
  core: gru
  policy_layers: [64]
  value_layers: [64]
  normalize_observations: true
stop:
  steps: 10_000_000
