# Any Atari game (set env.id) with the IMPALA paper's deep network and settings, for a GPU
preset: atari
env:
  atari:
    sticky_actions: 0
algo:
  unroll_steps: 20
  batch_steps: 640
  max_lag: 8
  trace_lambda: 1
  normalize_advantages: false
  # The paper's weight of 0.5 applies to half the squared error.
  value_weight: 0.25
  entropy_weight: 0.01
  lr: [[0, 6e-4], [50_000_000, 0]]
  optimizer: rmsprop
  # The paper sums its loss over 640 steps, with an epsilon of 0.01 under the square root and a
  # gradient clip of 40. Pronk averages the loss, so these become 0.1 / 640 and 40 / 640.
  rmsprop: {decay: 0.99, momentum: 0, eps: 1.5625e-4}
  max_grad_norm: 0.0625
model:
  encoder: resnet
stop:
  steps: 50_000_000
