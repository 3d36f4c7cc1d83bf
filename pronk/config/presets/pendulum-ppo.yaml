# Pendulum to a mean return of -200 with PPO
preset: pendulum
algo:
  name: ppo
  trace_lambda: 0.9
  unroll_steps: 16
  epochs: 6
  lr: [[0, 1e-3], [600_000, 1e-4]]
  value_lr_scale: 2
stop:
  return_mean: -200
