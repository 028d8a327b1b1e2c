name: lenet
inputs:
  image: [1, 28, 28]
layers:
  - {type: conv, filters: 20, kernel: 5}
  - {type: relu}
  - {type: max_pool, kernel: 2}
  - {type: conv, filters: 50, kernel: 5}
  - {type: relu}
  - {type: max_pool, kernel: 2}
  - {type: dense, units: 500}
  - {type: relu}
  - {name: logits, type: dense, units: 10}
outputs: [logits]
