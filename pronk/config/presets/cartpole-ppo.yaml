# CartPole to a mean return of 450 with PPO
preset: cartpole-a3c
algo:
  name: ppo
  batch_steps: 1024
  lr: [[0, 5e-4], [300_000, 1e-4]]
  value_lr_scale: 4
