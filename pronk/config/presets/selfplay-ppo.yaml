# The recipe for games in which one side's gain is another's loss, without images (set env.id)
preset: agents-ppo
algo:
  name: ppo
  gamma: 0.99
  trace_lambda: 0.8
  entropy_weight: [[0, 0.05], [3_000_000, 0.02]]
model:
  layers: [256, 128]
  shared: true
self_play:
  enabled: true
