# The recipe for IMPALA, with Box actions and without images (set env.id)
preset: general-impala
algo:
  name: impala
  gamma: 0.99
  unroll_steps: 16
  batch_steps: 512
  minibatch_steps: 128
  value_lr_scale: 5
  trace_lambda: 0.95
  entropy_weight: 0
  clip_rho: 1.5
  clip_pg_rho: 2
  clip_c: 1.3
model:
  initial_log_std: -0.4
