# The recipe for images and a Discrete action, on a machine without a GPU (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  name: dqn
  optimizer: muon
  muon:
    lr_scale: 2
  adam:
    eps: 1e-6
  lr: [[0, 4e-4], [1_000_000, 1e-4], [10_000_000, 2e-5]]
  gap_weight: 0.8
  priority_exponent: 0.5
  average_updates: 50
  double: false
  quantiles: 16
  target_every_updates: 100
  epsilon: [[0, 1], [5000, 1], [20_000, 0.1], [100_000, 0.05], [500_000, 0.02]]
  epsilon_spread: 1
  noise_hold_steps: 32
model:
  encoder: compact
  layer_norm: true
  normalize_observations: true
  observation_clip: 15
actors:
  envs_per_actor: 16
learner:
  publish_precision: float16
stop:
  steps: 10_000_000
