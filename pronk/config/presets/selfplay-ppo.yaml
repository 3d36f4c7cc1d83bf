# The recipe for games in which one side's gain is another's loss, without images (set env.id)
preset: agents-ppo
algo:
  name: ppo
  lr: [[0, 3e-3], [1_000_000, 1e-3], [3_000_000, 3e-4]]
  trace_lambda: 0.6
  entropy_weight: [[0, 0.08], [800_000, 0.08], [2_000_000, 0.04]]
model:
  shared: true
self_play:
  enabled: true
