# python -m benchmarks.crowd
preset: discrete
env:
  id: benchmarks.cue:Cue
  kwargs: {delay: 4, sleep_seconds: 0.001}
  # The watchdog has one timer for a whole process, so the loops can't share it.
  step_timeout_seconds: null
  reset_timeout_seconds: null
algo:
  unroll_steps: 16
  max_lag: 9
  lr: 3e-3
  trace_lambda: 0.5
  value_lr_scale: 1
  entropy_weight: 0.03
model:
  layers: [64]
  core: lstm
  shared: true
actors:
  envs_per_actor: 2
stop:
  return_mean: 0.9
  steps: 1_000_000
metrics:
  return_window: 1000
  every_seconds: 0.5
