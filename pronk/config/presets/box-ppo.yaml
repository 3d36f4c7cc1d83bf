# The recipe for cheap steps with Box actions and without images (set env.id)
preset: general-ppo
algo:
  name: ppo
  unroll_steps: 64
  batch_steps: 2048
  optimizer: muon
  muon:
    lr_scale: 2
  lr: [[0, 5e-4], [200_000, 5e-4], [1_000_000, 2e-4], [3_000_000, 5e-5]]
  entropy_weight: 0
model:
  initial_log_std: -0.6
