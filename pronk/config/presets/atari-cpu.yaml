# The recipe for Atari games on a machine without a GPU (set env.id)
preset: pixels-cpu
env:
  id: ALE/Pong-v5
  atari:
    frame_size: 42
connectors:
  batch: [clip_rewards]
algo:
  name: dqn
