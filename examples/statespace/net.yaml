# A selective state-space model that reads a handwritten digit one row at a time: lattec train net.yaml
name: statespace
neurons: neurons.py
constants: {rows: 8, width: 48, states: 8}
inputs:
  image: [$rows, 8]
  digit: {shape: [], dtype: int64}
blocks:
  selective:
    - {name: norm, type: rms_norm}
    - {name: u, type: dense, units: $width, last_axis: true, from: norm}
    - {name: dt, type: dense, units: $width, last_axis: true, from: norm}
    - {name: b, type: dense, units: $states, last_axis: true, from: norm}
    - {name: c, type: dense, units: $states, last_axis: true, from: norm}
    - name: h
      type: ensemble
      neuron: State
      connect: {u: "u[t, d]", dt: "dt[t, d]", b: "b[t, n]", last: "h[t-1, d, n]"}
      share: {rate: [t]}
    - {type: ensemble, neuron: Dot, connect: {a: "h[t, d, :]", b: "c[t, :]"}}
    - silu
    - {name: out, type: dense, units: $width, last_axis: true}
    - {type: add, from: [out, input]}
layers:
  - {name: embed, type: dense, units: $width, last_axis: true}
  - {name: body, type: selective, repeat: 2}
  - {name: last, type: slice, start: $rows - 1}
  - {name: logits, type: dense, units: 10}
  - {type: softmax_loss, from: [logits, digit], label_smoothing: 0.1}
  - {type: accuracy, from: [logits, digit]}
outputs: [logits]
solver: {type: adam, lr: 0.005, batch: 32, epochs: 15}
data:
  train:
    image: {file: ../digits/train.csv, columns: p00..p77, scale: 0.0625}
    digit: {file: ../digits/train.csv, columns: digit}
  test:
    image: {file: ../digits/test.csv, columns: p00..p77, scale: 0.0625}
    digit: {file: ../digits/test.csv, columns: digit}
