# Pong from 42x42 pixels to a mean score of 19 with PPO
preset: pong-cpu
algo:
  name: ppo
  unroll_steps: 16
  batch_steps: 512
  minibatch_steps: 128
  epochs: 3
  optimizer: muon
  muon:
    lr_scale: 2
  lr: [[0, 5e-4], [1_000_000, 5e-5]]
  trace_lambda: 0.9
  value_weight: 2
  entropy_weight: [[0, 0.05], [400_000, 0.025], [800_000, 0.002]]
model:
  convolutions: null
  layers: [256]
  observation_clip: 5
  frame_limit: null
stop:
  return_mean: 19
