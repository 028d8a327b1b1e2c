# A small convolutional net that reads handwritten digits: lattec train net.yaml
name: digits
inputs:
  image: [1, 8, 8]
  digit: {shape: [], dtype: int64}
layers:
  - {name: conv1, type: conv, filters: 16, kernel: 3, pad: 1}
  - {type: relu}
  - {name: conv2, type: conv, filters: 32, kernel: 3, pad: 1}
  - {type: relu}
  - {type: max_pool, kernel: 2}
  - {name: hidden, type: dense, units: 64}
  - {type: relu}
  - {name: logits, type: dense, units: 10}
  - {type: softmax_loss, from: [logits, digit]}
  - {type: accuracy, from: [logits, digit]}
outputs: [logits]
solver:
  type: adam
  lr: 0.005
  batch: 32
  epochs: 20
  policy: {type: step, gamma: 0.2, every: 600}
data:
  train:
    image: {file: train.csv, columns: p00..p77, scale: 0.0625}
    digit: {file: train.csv, columns: digit}
  test:
    image: {file: test.csv, columns: p00..p77, scale: 0.0625}
    digit: {file: test.csv, columns: digit}
