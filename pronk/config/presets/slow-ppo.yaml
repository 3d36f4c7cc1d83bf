# The recipe for slow steps without images, where replay can't be used (set env.id)
preset: general-ppo
algo:
  name: ppo
  batch_steps: 256
  minibatch_steps: 64
  epochs: 8
  optimizer: adam
  lr: [[0, 5e-4], [500_000, 1e-4]]
  value_lr_scale: 2
model:
  layer_norm: false
actors:
  envs_per_actor: 2
