# The convolution of conv.yaml, written as a neuron.
# The first layer makes the input's gradient necessary, so a step has all three products.
name: weighted
neurons: neurons.py
inputs:
  image: [64, 56, 56]
  target: [64, 56, 56]
layers:
  - {name: scaled, type: prelu}
  - name: features
    type: ensemble
    neuron: Weighted
    shape: {o: 64, y: 56, x: 56}
    connect: {inputs: "scaled[:, y-1:y+2, x-1:x+2]"}
    share: {weight: [y, x], bias: [y, x]}
  - {type: mse_loss, from: [features, target]}
outputs: [features]
solver: {type: sgd, lr: 1e-4, momentum: 0.9, batch: 8}
