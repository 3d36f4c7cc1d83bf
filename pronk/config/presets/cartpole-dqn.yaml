# CartPole to a mean return of 450 with DQN
preset: cartpole-a3c
connectors:
  batch: []
algo:
  name: dqn
  unroll_steps: 16
  batch_steps: 256
  max_lag: 1
  lr: [[0, 1e-3], [300_000, 1e-4]]
  n_step: 5
  replay_steps: 100_000
  target_every_updates: 50
  epsilon: [[0, 1], [30_000, 0.05]]
model:
  layers: [128, 128]
  activation: relu
  shared: true
actors:
  envs_per_actor: 16
