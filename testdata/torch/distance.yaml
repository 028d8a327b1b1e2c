neurons: neurons.py
inputs: {x: [19]}
layers:
  - {name: match, type: ensemble, neuron: Distance, shape: {o: 33}, connect: {inputs: x}}
solver: {batch: 4}
