# Pendulum to a mean return of -200 with APPO
preset: pendulum
algo:
  name: appo
  trace_lambda: 0.9
  unroll_steps: 8
  batch_steps: 256
  max_lag: 1
  lr: [[0, 1e-3], [600_000, 1e-4]]
  value_lr_scale: 4
  entropy_weight: 0
stop:
  return_mean: -200
