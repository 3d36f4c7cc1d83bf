# CartPole without its velocities, to a mean return of 400, with PPO and an LSTM
preset: stateless-cartpole
algo:
  name: ppo
  unroll_steps: 16
  minibatch_steps: 512
  epochs: 4
  lr: [[0, 5e-4], [1_000_000, 1e-4]]
  value_lr_scale: 4
  entropy_weight: 0.005
