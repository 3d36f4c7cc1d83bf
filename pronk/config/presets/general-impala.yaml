# The recipe for IMPALA, with discrete actions and without images (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  name: impala
  gamma: 0.995
  unroll_steps: 32
  batch_steps: 1024
  minibatch_steps: 256
  optimizer: muon
  muon:
    momentum: 0.8
    lr_scale: 0.6
  lr: [[0, 1.5e-3], [400_000, 6e-4], [1_500_000, 1.5e-4]]
  value_lr_scale: 2
  # One pass leaves the critic behind the policy. With a shorter trace, the policy would follow
  # its errors, and could lose what it has learned.
  trace_lambda: 1
model:
  activation: elu
  layer_norm: true
  shared: false
  normalize_observations: true
  normalize_values: true
stop:
  steps: 10_000_000
