# Embeds a handwritten digit in 8 dimensions, where pictures of the same digit lie close together.
name: triplet
inputs:
  image: [64]
  digit: {shape: [], dtype: int64}
layers:
  - {name: hidden, type: dense, units: 64}
  - {type: relu}
  - {name: embedding, type: dense, units: 8}
  - {type: triplet_loss, from: [embedding, digit], margin: 1}
outputs: [embedding]
solver: {type: adam, lr: 0.005, batch: 32, epochs: 20, policy: {type: cosine}}
data:
  train:
    image: {file: ../digits/train.csv, columns: p00..p77, scale: 0.0625}
    digit: {file: ../digits/train.csv, columns: digit}
