# The recipe for slow steps, with a Discrete action and without images (set env.id)
connectors:
  batch: [scale_rewards]
algo:
  name: dqn
  gamma: 0.97
  unroll_steps: 16
  batch_steps: 16
  minibatch_steps: 64
  replay_ratio: 64
  replay_start_steps: 300
  priority_exponent: 0
  target_every_updates: 100
  epsilon: [[0, 1.0], [2000, 0.05], [20_000, 0.01]]
model:
  layers: [128, 128]
  activation: relu
  normalize_observations: true
actors:
  envs_per_actor: 1
stop:
  steps: 10_000_000
