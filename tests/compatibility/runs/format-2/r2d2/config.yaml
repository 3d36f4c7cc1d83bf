env:
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  tasks: {}
  policies: {}
  frozen_policies: []
  attributes: {}
  curriculum: []
  ignore_parts: []
  max_entities: 64
  use_action_masks: true
  concurrent: null
  metrics: {}
  step_timeout_seconds: 60.0
  reset_timeout_seconds: 600.0
  atari:
    frame_size: 84
    frame_skip: 4
    frame_stack: 4
    sticky_actions: null
    noop_max: 30
    fire_on_reset: true
    full_action_space: false
    terminal_on_life_loss: true
    max_frames: 108000
connectors:
  observations: [previous_action]
  actions: [scale_actions, clip_actions]
  batch: [scale_rewards]
algo:
  name: r2d2
  gamma: 0.99
  unroll_steps: 8
  batch_steps: 64
  minibatch_steps: 32
  epochs: 1
  max_lag: 2
  lr: 0.01
  value_lr_scale: 1.0
  max_grad_norm: 10.0
  optimizer: adam
  adam:
    beta1: 0.9
    beta2: 0.999
    eps: 1.0e-06
  rmsprop:
    decay: 0.99
    momentum: 0.0
    eps: 1.0e-05
  muon:
    momentum: 0.95
    lr_scale: 3.0
  drop_lag: 100000
  replay_steps: 200000
  replay_start_steps: 64
  replay_ratio: 4.0
  n_step: 3
  priority_exponent: 0.9
  importance_exponent: 0.6
  average_updates: 1
  hindsight: false
  save_replay: false
  double: true
  dueling: true
  quantiles: 1
  gap_weight: 0.0
  target_every_updates: 50
  actor_priorities: true
  epsilon: [[0, 1.0], [20000, 0.1], [200000, 0.02]]
  epsilon_spread: 2.0
  burn_in: true
model:
  encoder: auto
  convolutions: null
  resnet_channels: [16, 32, 32]
  layers: [4]
  parts: {}
  detect_layouts: true
  activation: relu
  layer_norm: false
  core: gru
  core_size: 4
  gtrxl:
    layers: 1
    heads: 2
    memory_steps: 3
  shared: true
  central_critic: true
  policy_layers: [64]
  value_layers: [64]
  initial_log_std: 0.0
  normalize_observations: true
  observation_clip: 5.0
  normalize_values: false
actors:
  count: 1
  envs_per_actor: 8
  precision: auto
  device: cpu
  patience_seconds: 600.0
learner:
  ranks: 1
  device: auto
  threads: null
  precision: auto
  compile: false
  publish_every_seconds: 0.1
  publish_precision: float32
self_play:
  enabled: false
  opponents: [random]
  sides: []
  pool_size: 10
  every_steps: 100000
  mirror_share: 0.7
stop:
  steps: 640
  seconds: null
  return_mean: null
  win_rate: null
  check_episodes: null
  plateau_steps: null
metrics:
  return_window: 4
  every_seconds: 2.0
  every_steps: null
  tensorboard: false
  trackers: []
evaluation:
  every_seconds: null
  every_steps: null
  episodes: 10
  max_episode_steps: 100000
  deterministic: false
  timeout_seconds: 3600.0
checkpoint:
  every_seconds: 60.0
  every_steps: null
  keep: 3
  keep_every_seconds: 3600.0
init:
  run_dir: null
  checkpoint: newest
seed: 0
reproducible: false
