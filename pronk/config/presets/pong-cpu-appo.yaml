# Pong from 42x42 pixels to a mean score of 18 with APPO
preset: pong-cpu
algo:
  name: appo
  batch_steps: 256
  minibatch_steps: 128
  optimizer: muon
  muon:
    lr_scale: 2
  lr: [[0, 4e-4], [1_000_000, 5e-5]]
  trace_lambda: 0.9
  value_weight: 2
  entropy_weight: [[0, 0.03], [700_000, 0.002]]
model:
  convolutions: null
  layers: [256]
  observation_clip: 5
  frame_limit: null
