# CartPole to a mean return of 450, in seconds
env:
  id: CartPole-v1
algo:
  unroll_steps: 16
  batch_steps: 512
  max_lag: 2
  lr: [[0, 2e-3], [500_000, 3e-4]]
  entropy_weight: 0.005
model:
  layers: []
  policy_layers: [64, 64]
  value_layers: [64, 64]
  normalize_observations: true
actors:
  envs_per_actor: 32
stop:
  return_mean: 450
  steps: 3_000_000
