# From this folder: pronk train run.yaml
preset: discrete
env:
  id: maze:Maze-v0
  kwargs:
    size: 5
  metrics: [success]
stop:
  return_mean: 0.8
  steps: 1_000_000
