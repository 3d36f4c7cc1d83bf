# The recipe for slow steps, with bounded Box actions and without images (set env.id)
preset: general-sac
algo:
  name: sac
  gamma: 0.98
  unroll_steps: 16
  batch_steps: 16
  lr: [[0, 1e-3], [30_000, 1e-3], [100_000, 3e-4]]
  optimizer: muon
  muon:
    momentum: 0.8
    lr_scale: 1
  replay_start_steps: 2000
  replay_ratio: 128
  n_step: 1
  average_updates: 50
  target_rate: 0.1
  target_entropy: -1
  initial_temperature: 0.1
model:
  layers: [128, 128]
  value_layers: [256, 256]
  activation: elu
  layer_norm: true
actors:
  envs_per_actor: 1
