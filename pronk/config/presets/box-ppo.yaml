# The recipe for cheap steps with Box actions and without images (set env.id)
preset: general-ppo
algo:
  name: ppo
  unroll_steps: 64
  batch_steps: 2048
  epochs: 8
  entropy_weight: 0
  clip_rho: 1
  clip_pg_rho: 1
  clip_c: 1
model:
  initial_log_std: -0.6
