neurons: neurons.py
inputs: {u: [12, 8], dt: [12, 8], b: [12, 4], c: [12, 4]}
layers:
  - name: h
    type: ensemble
    neuron: State
    shape: {t: 12, d: 8, n: 4}
    connect: {u: "u[t, d]", dt: "dt[t, d]", b: "b[t, n]", last: "h[t-1, d, n]"}
    share: {rate: [t]}
  - {name: y, type: ensemble, neuron: Dot, shape: {t: 12, d: 8}, connect: {a: "h[t, d, :]", b: "c[t, :]"}}
solver: {batch: 1}
