# The recipe for several agents without images (set env.id)
preset: general-ppo
algo:
  name: ppo
  gamma: 0.95
  batch_steps: 3072
  minibatch_steps: 768
  epochs: 3
  lr: [[0, 3e-3], [1_000_000, 1.5e-3], [4_000_000, 3e-4]]
  value_lr_scale: 2
  trace_lambda: 0.9
  entropy_weight: 0.01
model:
  layers: [128, 128]
  layer_norm: false
actors:
  envs_per_actor: 48
