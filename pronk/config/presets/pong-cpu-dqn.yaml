# Pong from 42x42 pixels to a mean score of 18 with DQN
preset: pong-cpu
algo:
  name: dqn
  optimizer: muon
  muon:
    lr_scale: 2
  lr: [[0, 3e-4], [1_000_000, 5e-5]]
  replay_steps: 100_000
  replay_start_steps: 10_000
  target_every_updates: 100
  epsilon: [[0, 1], [100_000, 0.05], [300_000, 0.02]]
model:
  convolutions: null
  layers: [256]
  observation_clip: 5
  frame_limit: null
