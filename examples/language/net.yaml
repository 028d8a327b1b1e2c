# A language model over bytes, with a recurrence of your own and attention: lattec train net.yaml -o w.safetensors
name: language
neurons: neurons.py
constants: {steps: 64, width: 64}
inputs:
  tokens: {shape: [$steps], dtype: int64}
  next: {shape: [$steps], dtype: int64}
blocks:
  remember:
    - {name: norm, type: rms_norm}
    - {name: z, type: dense, units: $width, last_axis: true}
    - {name: u, type: dense, units: $width, last_axis: true, from: norm}
    - {name: h, type: ensemble, neuron: Gated, connect: {gate: "z[t, d]", input: "u[t, d]", last: "h[t-1, d]"}}
    - {type: add, from: [h, input]}
  look_back:
    - rms_norm
    - {name: attend, type: attention, heads: 4, causal: true, rotary: true}
    - {type: add, from: [attend, input]}
  think:
    - rms_norm
    - {type: dense, units: 4 * $width, last_axis: true}
    - gelu
    - {name: down, type: dense, units: $width, last_axis: true}
    - {type: add, from: [down, input]}
layers:
  - {name: embed, type: embedding, count: 256, units: $width}
  - remember
  - think
  - look_back
  - think
  - rms_norm
  - {name: logits, type: dense, units: 256, last_axis: true}
  - {type: softmax_loss, from: [logits, next], axis: -1}
solver: {type: adam, lr: 0.005, batch: 8, epochs: 30}
data:
  train:
    tokens: {file: ../../LICENSE, tokenizer: bytes}
    next: {file: ../../LICENSE, tokenizer: bytes, shift: 1}
