# The recipe for images with a GPU, or where a CPU can't replay them (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  name: ppo
  unroll_steps: 32
  batch_steps: 1024
  minibatch_steps: 256
  epochs: 2
  max_lag: null
  optimizer: muon
  muon:
    momentum: 0.9
    lr_scale: 1.5
  # Muon's steps are large and noisy, so actors play an average of the weights.
  average_updates: 50
  lr: [[0, 5e-4], [1_000_000, 2.5e-4], [3_000_000, 1e-4]]
  trace_lambda: 0.9
  value_weight: 1
  entropy_weight: [[0, 0.02], [500_000, 0.01]]
  clip_rho: 2
  clip_pg_rho: 2
  clip_c: 2
model:
  normalize_observations: true
  observation_clip: 15
  frame_limit: 0.5
  normalize_values: true
actors:
  envs_per_actor: 8
learner:
  publish_precision: rounded
stop:
  steps: 10_000_000
