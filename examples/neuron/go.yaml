# net.yaml with the layer type that distance.go registers.
name: templates
inputs:
  image: [1, 8, 8]
  digit: {shape: [], dtype: int64}
layers:
  - {name: match, type: distance, units: 64}
  - {type: batch_norm}
  - {type: relu}
  - {name: logits, type: dense, units: 10}
  - {type: softmax_loss, from: [logits, digit]}
  - {type: accuracy, from: [logits, digit]}
outputs: [logits]
solver: {type: adam, lr: 0.01, batch: 32, epochs: 20, policy: {type: cosine}}
data:
  train:
    image: {file: ../digits/train.csv, columns: p00..p77, scale: 0.0625}
    digit: {file: ../digits/train.csv, columns: digit}
  test:
    image: {file: ../digits/test.csv, columns: p00..p77, scale: 0.0625}
    digit: {file: ../digits/test.csv, columns: digit}
