# Record the rule first: pronk record shop:Shop --policy shop:reorder --episodes 500 --output logs
preset: general-ppo
env:
  id: shop:Shop
  metrics: {lost_sales: sum}
dataset:
  path: logs
algo:
  name: ppo
  # A low rate at first keeps what has been imitated.
  lr: [[0, 2e-5], [20_000, 5e-4], [1_500_000, 1.5e-4]]
evaluation:
  env:
    kwargs: {years: [6]}
  episodes: 64
stop:
  steps: 1_500_000
