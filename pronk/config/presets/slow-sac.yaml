# The recipe for slow steps, with bounded Box actions and without images (set env.id)
preset: general-sac
algo:
  name: sac
  unroll_steps: 16
  batch_steps: 16
  minibatch_steps: 256
  max_lag: 4
  lr: 5e-4
  replay_start_steps: 1000
  replay_ratio: 256
  target_rate: 0.01
model:
  layers: [256, 256]
  value_layers: [256, 256]
actors:
  envs_per_actor: 1
