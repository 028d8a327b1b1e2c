# Indices, a loop, running statistics, two outputs, a frozen weight, an unused input, and names that a Module has itself.
inputs: {label: {shape: [], dtype: int64}, ids: {shape: [5], dtype: int64}}
layers:
  - {name: float, type: embedding, count: 7, units: 3, from: ids}
  - {name: train, type: rnn, units: 4, frozen: [bias_hh*]}
  - {name: flat, type: flatten}
  - {name: norm, type: batch_norm}
  - {type: softmax_loss, from: [norm, label]}
outputs: [norm, float]
solver: {batch: 3}
