inputs: {x: [64]}
layers: [{type: dropout, rate: 0.5}]
solver: {batch: 1}
