# Image observations with any algorithm (set env.id)
algo:
  unroll_steps: 16
  batch_steps: 256
  minibatch_steps: 128
  optimizer: muon
  muon:
    lr_scale: 2
  lr: [[0, 5e-4], [5_000_000, 1e-4]]
  trace_lambda: 0.9
  entropy_weight: [[0, 0.02], [1_000_000, 0.005]]
model:
  normalize_observations: true
  normalize_values: true
actors:
  envs_per_actor: 16
learner:
  publish_precision: rounded
stop:
  steps: 10_000_000
