# The recipe for slow steps, with bounded Box actions and without images (set env.id)
preset: general-sac
algo:
  name: sac
  unroll_steps: 16
  batch_steps: 16
  lr: [[0, 2e-3], [30_000, 2e-3], [100_000, 5e-4]]
  replay_start_steps: 2000
  replay_ratio: 128
actors:
  envs_per_actor: 1
