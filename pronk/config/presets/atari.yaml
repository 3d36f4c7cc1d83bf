# Atari games with any algorithm (set env.id): 84x84 frames and the Nature network
env:
  id: ALE/Pong-v5
connectors:
  batch: [clip_rewards]
algo:
  unroll_steps: 32
  batch_steps: 512
  lr: [[0, 6e-4], [10_000_000, 3e-5]]
model:
  encoder: nature
actors:
  envs_per_actor: 16
learner:
  publish_precision: rounded
stop:
  steps: 10_000_000
