# The recipe for bounded Box actions without images (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  name: sac
  batch_steps: 128
  lr: [[0, 3e-3], [60_000, 3e-3], [300_000, 1e-3], [1_000_000, 3e-4]]
  optimizer: muon
  muon:
    momentum: 0.8
    lr_scale: 1
  adam:
    eps: 1e-8
  n_step: 2
  average_updates: 50
  target_rate: 0.1
  noise_hold_steps: 4
model:
  layers: [128, 128]
  activation: elu
  layer_norm: true
  normalize_observations: true
actors:
  envs_per_actor: 4
stop:
  steps: 10_000_000
