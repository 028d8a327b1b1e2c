# The minivgg of bench/peers/workloads.py. scaling.py writes its data.
name: minivgg
inputs:
  image: [3, 32, 32]
  label: {shape: [], dtype: int64}
layers:
  - {type: conv, filters: 32, kernel: 3, pad: 1, bias: false}
  - {type: batch_norm}
  - {type: relu}
  - {type: conv, filters: 32, kernel: 3, pad: 1, bias: false}
  - {type: batch_norm}
  - {type: relu}
  - {type: max_pool, kernel: 2}
  - {type: conv, filters: 64, kernel: 3, pad: 1, bias: false}
  - {type: batch_norm}
  - {type: relu}
  - {type: conv, filters: 64, kernel: 3, pad: 1, bias: false}
  - {type: batch_norm}
  - {type: relu}
  - {type: max_pool, kernel: 2}
  - {type: conv, filters: 128, kernel: 3, pad: 1, bias: false}
  - {type: batch_norm}
  - {type: relu}
  - {type: conv, filters: 128, kernel: 3, pad: 1, bias: false}
  - {type: batch_norm}
  - {type: relu}
  - {type: max_pool, kernel: 2}
  - {name: logits, type: dense, units: 10}
  - {type: softmax_loss, from: [logits, label]}
outputs: [logits]
solver: {type: sgd, lr: 0.01, momentum: 0.9, batch: 64}
data:
  train: {image: image.npy, label: label.npy}
