# Names a penguin's species from a row of a table. README.md says where to get penguins.csv.
name: penguins
inputs:
  bird: [6] # four measurements, and a 0 or 1 for each sex
  species: {shape: [], dtype: int64}
layers:
  - {type: dense, units: 16}
  - {type: relu}
  - {name: logits, type: dense, units: 3}
  - {type: softmax_loss, from: [logits, species]}
  - {type: accuracy, from: [logits, species]}
  - {name: odds, type: softmax, from: logits}
outputs: [odds]
solver: {type: adam, lr: 0.01, batch: 32, epochs: 20}
data:
  train:
    bird:
      file: penguins.csv
      columns: [bill_length_mm..body_mass_g, sex]
      one_hot: sex
      standardize: true
      missing: drop
    species: {file: penguins.csv, columns: species}
