# The recipe for images and bounded Box actions (set env.id)
preset: general-sac
algo:
  name: sac
  shared_encoder: true
  shift_pixels: 2
  minibatch_steps: 64
  lr: [[0, 2e-3], [60_000, 2e-3], [300_000, 7e-4], [1_000_000, 3e-4]]
  muon:
    momentum: 0.9
  replay_start_steps: 2000
model:
  encoder: compact
  layers: [64]
  policy_layers: [128]
  activation: relu
  observation_clip: 15
learner:
  publish_precision: float16
