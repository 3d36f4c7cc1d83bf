config:
  env:
    id: corridor:Corridor-v0
  stop:
    return_mean: 0.85
    steps: 1000000
actors:
  image:
    repository: corridor-actor
    tag: "1"
