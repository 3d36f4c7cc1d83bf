# CartPole to a mean return of 450 with A3C
preset: discrete
env:
  id: CartPole-v1
algo:
  name: a3c
  lr: [[0, 1e-3], [1_000_000, 1e-4]]
  value_lr_scale: 4
actors:
  count: 1
stop:
  return_mean: 450
  steps: 3_000_000
