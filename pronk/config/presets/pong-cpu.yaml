# Pong from 42x42 pixels to a mean score of 18, in minutes on two cores
env:
  id: ALE/Pong-v5
  atari:
    frame_size: 42
algo:
  reward_clip: 1
  unroll_steps: 16
  batch_steps: 256
  max_lag: 3
  optimizer: muon
  lr: [[0, 5e-4], [1_000_000, 1e-4]]
  trace_lambda: 0.9
  value_weight: 2
  entropy_weight: [[0, 0.015], [1_000_000, 0.002]]
model:
  encoder: small
  normalize_observations: true
actors:
  envs_per_actor: 16
stop:
  return_mean: 18
  steps: 5_000_000
metrics:
  return_window: 32
