# From this folder: pronk train run.yaml
preset: stateless-cartpole
connectors:
  observations: []
model:
  encoder: {name: "networks:ResidualEncoder", width: 16}
  layers: []
  core: networks:Differences
stop:
  return_mean: 150
