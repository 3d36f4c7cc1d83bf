# The recipe for cheap steps with Box actions and without images (set env.id)
preset: general-ppo
algo:
  name: ppo
  epochs: 8
  muon:
    lr_scale: 0.6
  value_lr_scale: 3
  entropy_weight: 0
  # Without this, noisy updates under lag can undo what has been learned.
  kl_weight: 0.2
  kl_target: null
model:
  activation: elu
  initial_log_std: -0.6
