# The recipe for a small grid of flags or codes (set env.id)
preset: pixels-ppo
algo:
  name: ppo
  lr: [[0, 1.5e-3], [1_000_000, 5e-4], [5_000_000, 1.5e-4]]
model:
  encoder: grid
