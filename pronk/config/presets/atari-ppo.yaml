# The recipe for Atari games with a GPU (set env.id): 84x84 frames and the Nature network
preset: pixels-ppo
env:
  id: ALE/Pong-v5
connectors:
  batch: [clip_rewards]
algo:
  name: ppo
model:
  encoder: nature
