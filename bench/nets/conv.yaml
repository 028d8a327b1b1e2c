# A built-in convolution, to compare with weighted.yaml.
# The first layer makes the input's gradient necessary, so a step has all three products.
name: conv
inputs:
  image: [64, 56, 56]
  target: [64, 56, 56]
layers:
  - {name: scaled, type: prelu}
  - {name: features, type: conv, filters: 64, kernel: 3, pad: 1}
  - {type: mse_loss, from: [features, target]}
outputs: [features]
solver: {type: sgd, lr: 1e-4, momentum: 0.9, batch: 8}
