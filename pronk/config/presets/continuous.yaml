# The recipe for environments with Box actions and no images (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  unroll_steps: 16
  batch_steps: 512
  lr: [[0, 1e-3], [2_000_000, 2e-4]]
  value_lr_scale: 4
  entropy_weight: 0
model:
  shared: false
  normalize_observations: true
actors:
  envs_per_actor: 32
stop:
  steps: 10_000_000
