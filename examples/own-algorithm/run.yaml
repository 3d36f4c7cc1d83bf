# From this folder: pronk train run.yaml
preset: cartpole-a3c
algo:
  name: awr:Awr
  temperature: 1
  lr: 1e-3
  value_lr_scale: 4
  max_lag: 1
stop:
  return_mean: 150
