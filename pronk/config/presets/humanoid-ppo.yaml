# MuJoCo's Humanoid to a mean return of 1,500 with PPO
env:
  id: Humanoid-v5
connectors:
  batch: [scale_rewards]
algo:
  name: ppo
  unroll_steps: 64
  batch_steps: 4096
  minibatch_steps: 512
  epochs: 5
  optimizer: muon
  muon:
    lr_scale: 2
  lr: [[0, 3e-4], [3_000_000, 5e-5]]
  trace_lambda: 0.9
model:
  layers: [128, 128]
  activation: elu
  shared: false
  initial_log_std: -0.7
  normalize_observations: true
actors:
  envs_per_actor: 32
stop:
  return_mean: 1500
  steps: 10_000_000
