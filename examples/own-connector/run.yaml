# From this folder: pronk train run.yaml
preset: pendulum
connectors:
  observations: ["connectors:Velocities"]
  actions: [{name: "connectors:Levels", count: 3}]
  batch: ["connectors:ShiftRewards"]
stop:
  return_mean: -850
