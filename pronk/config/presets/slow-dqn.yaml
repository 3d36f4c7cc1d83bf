# The recipe for slow steps, with a Discrete action and without images (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  name: dqn
  gamma: 0.98
  unroll_steps: 16
  batch_steps: 16
  minibatch_steps: 64
  lr: [[0, 2e-3], [20_000, 1e-3], [200_000, 3e-4]]
  adam:
    eps: 1e-6
  replay_ratio: 64
  replay_start_steps: 300
  priority_exponent: 0
  average_updates: 100
  quantiles: 16
  gap_weight: 0.5
  target_every_updates: 30
  epsilon: [[0, 1.0], [3000, 0.1], [10_000, 0.01]]
model:
  layers: [128, 128]
  activation: relu
  layer_norm: true
  normalize_observations: true
actors:
  envs_per_actor: 1
stop:
  steps: 10_000_000
