version: 1
name: sample
inputs:
  image: [1, 8, 8]
  label: {shape: [], dtype: int64}
blocks:
  residual:
    args: {filters: 4}
    layers:
      - {name: conv, type: conv, filters: $filters, kernel: 3, pad: 1}
      - {type: relu}
      - {name: sum, type: add, from: [conv, input]}
layers:
  - {name: stem, type: conv, filters: 6, kernel: [3, 3], pad: 1, init: {weight: kaiming, bias: 0}}
  - {name: body, type: residual, filters: 6, repeat: 2}
  - type: max_pool
    kernel: 2
  - {name: logits, type: dense, units: 10, decay_factor: {bias: 0}}
  - {type: softmax_loss, from: [logits, label]}
  - {type: accuracy, from: [logits, label]}
outputs: [logits]
solver:
  type: sgd
  lr: 1e-3
  batch: 16
  shuffle: false
  policy: {type: step, gamma: 0.1, every: 100}
data:
  train:
    image: {file: images.npy, scale: 0.0625}
    label: labels.npy
