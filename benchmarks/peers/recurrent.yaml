# Pronk's side of benchmarks.peers.recurrent: PufferLib's network and sizes
preset: general-impala
env:
  id: CartPole-v1
algo:
  unroll_steps: 64
  batch_steps: 2048
  minibatch_steps: 2048
  gamma: 0.98
model:
  layers: [128]
  core: lstm
  core_size: 128
  shared: true
  layer_norm: false
actors:
  count: 2
  envs_per_actor: 128
metrics:
  every_seconds: 0.1
