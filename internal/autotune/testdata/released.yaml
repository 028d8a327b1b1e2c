# Release 8b5402b tuned this net's training step, and exported released.json.
inputs: {x: [16, 20, 20], label: {shape: [], dtype: int64}}
layers:
  - {type: conv, filters: 32, kernel: 3, pad: 1}
  - {type: relu}
  - {type: max_pool, kernel: 2}
  - {type: conv, filters: 48, kernel: 1}
  - {name: y, type: dense, units: 100}
  - {type: softmax_loss, from: [y, label]}
outputs: [y]
solver: {type: sgd, batch: 8}
