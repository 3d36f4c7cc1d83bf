# python -m benchmarks.solve benchmarks/cue.yaml model.core=gru --seeds 1 2 3
preset: discrete
env:
  id: benchmarks.cue:Cue
  kwargs: {delay: 8, chunk_steps: 16}
  metrics: [right_across_chunks]
algo:
  unroll_steps: 16
  lr: 3e-3
  trace_lambda: 0.5
  value_lr_scale: 1
  entropy_weight: 0.03
model:
  layers: [64]
  core: lstm
  gtrxl: {memory_steps: 12}
  shared: true
actors:
  count: 1
stop:
  return_mean: 0.985
  steps: 2_000_000
metrics:
  return_window: 1000
