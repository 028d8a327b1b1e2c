# A layer that no vendor library has a kernel for: out[o] = -sum of |x[i] - w[o, i]|.
name: distance
neurons: neurons.py
inputs:
  image: [1, 28, 28]
  label: {shape: [], dtype: int64}
layers:
  - {name: flat, type: flatten}
  - {name: match, type: ensemble, neuron: Distance, shape: {o: 256}, connect: {inputs: "flat[:]"}}
  - {type: batch_norm}
  - {type: relu}
  - {name: logits, type: dense, units: 10}
  - {type: softmax_loss, from: [logits, label]}
outputs: [logits]
solver: {type: sgd, lr: 1e-4, momentum: 0.9, batch: 64}
