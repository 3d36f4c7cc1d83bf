# Pong from 42x42 pixels to a mean score of 18, in minutes on two CPUs
env:
  id: ALE/Pong-v5
  atari:
    frame_size: 42
    sticky_actions: 0
connectors:
  batch: [clip_rewards]
algo:
  unroll_steps: 16
  batch_steps: 256
  minibatch_steps: 128
  max_lag: 2
  optimizer: muon
  muon:
    lr_scale: 2.5
  # Muon's steps are large and noisy, and a rally is won by a few pixels.
  average_updates: 50
  lr: [[0, 5e-4], [1_000_000, 2.5e-4], [3_000_000, 1e-4]]
  trace_lambda: 0.9
  value_weight: 2
  # Entropy starts high, or the policy stops moving the paddle before it has learnt to score.
  entropy_weight: [[0, 0.04], [500_000, 0.01]]
model:
  encoder: small
  # A last stride of 1 and a wide clip preserve the ball's exact position.
  # For another encoder's own sizes, set `convolutions` and `layers` to null.
  convolutions: [[16, 4, 2], [32, 4, 2], [32, 3, 1]]
  layers: [128]
  normalize_observations: true
  observation_clip: 15
  frame_limit: 0.5
actors:
  envs_per_actor: 16
learner:
  publish_precision: float16
stop:
  return_mean: 18
  steps: 5_000_000
metrics:
  return_window: 32
