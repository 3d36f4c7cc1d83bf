# CartPole without its velocities, to a mean return of 400, with APPO and an LSTM
preset: stateless-cartpole
algo:
  name: appo
  max_lag: 1
  lr: [[0, 4e-4], [1_000_000, 1e-4]]
  value_lr_scale: 6
  entropy_weight: 0.005
