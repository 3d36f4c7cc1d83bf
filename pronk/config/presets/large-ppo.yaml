# The recipe for cheap steps with many Box actions and without images (set env.id)
preset: box-ppo
algo:
  name: ppo
  # Each action adds its noise to the others' gradients, so batches are larger and traces shorter.
  batch_steps: 4096
  epochs: 4
  trace_lambda: 0.9
  lr: [[0, 1e-3], [1_000_000, 6e-4], [4_000_000, 1.5e-4]]
  muon:
    momentum: 0.9
  value_lr_scale: 2
  kl_weight: 0.1
model:
  layers: [128, 128]
  initial_log_std: -0.7
