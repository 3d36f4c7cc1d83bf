# The recipe for cheap steps with Box actions and without images (set env.id)
preset: general-ppo
algo:
  name: ppo
  unroll_steps: 64
  batch_steps: 2048
  minibatch_steps: 512
  optimizer: muon
  muon:
    momentum: 0.8
    lr_scale: 0.6
  lr: [[0, 2e-3], [400_000, 6e-4], [1_500_000, 1.5e-4]]
  entropy_weight: 0
model:
  activation: elu
  layer_norm: true
  initial_log_std: -0.6
