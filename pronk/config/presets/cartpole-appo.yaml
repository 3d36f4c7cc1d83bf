# CartPole to a mean return of 450 with APPO
preset: discrete
env:
  id: CartPole-v1
algo:
  name: appo
  lr: [[0, 1e-3], [1_000_000, 1e-4]]
  value_lr_scale: 4
  max_lag: 1
actors:
  count: 1
stop:
  return_mean: 450
  steps: 3_000_000
