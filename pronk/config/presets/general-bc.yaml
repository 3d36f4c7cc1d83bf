# The recipe for imitating logged actions (set dataset.path)
preset: general-ppo
algo:
  name: bc
  optimizer: muon
  muon:
    momentum: 0.9
    lr_scale: 1
  lr: [[0, 2e-3], [1_500_000, 1e-4]]
  average_updates: 100
stop:
  steps: 1_500_000
