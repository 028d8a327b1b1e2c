name: distance
neurons: neurons.py
inputs: {x: [64]}
layers:
  - {name: match, type: ensemble, neuron: Distance, shape: {o: 64}, connect: {inputs: x}}
