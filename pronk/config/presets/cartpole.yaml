# CartPole to a mean return of 450, in seconds
env:
  id: CartPole-v1
algo:
  unroll_steps: 32
  batch_steps: 1024
  trace_lambda: 1
  lr: [[0, 1e-2], [1_000_000, 2e-3]]
  entropy_weight: 0.005
model:
  # A linear policy is enough, and it tolerates the high learning rate that the critic needs.
  layers: []
  value_layers: [64, 64]
  normalize_observations: true
  normalize_values: true
actors:
  count: 1
  envs_per_actor: 32
stop:
  return_mean: 450
  steps: 3_000_000
