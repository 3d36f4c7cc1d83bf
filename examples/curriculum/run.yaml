# pronk train run.yaml
preset: discrete
env:
  id: track:Track
  attributes: {length: 2}
  curriculum:
    - {return_mean: 0.8, attributes: {length: 6}}
    - {return_mean: 0.8, attributes: {length: 16}}
stop:
  return_mean: 0.9
  steps: 300_000
