# The recipe for bounded Box actions without images (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  name: sac
  lr: [[0, 1e-3], [300_000, 1e-3], [1_000_000, 3e-4]]
  adam:
    eps: 1e-8
model:
  layers: [128, 128]
  activation: relu
  normalize_observations: true
actors:
  envs_per_actor: 8
stop:
  steps: 10_000_000
