objective: torch_mlp.py:train
metric: {name: val_accuracy, goal: maximize}
epochs: 27
parameters:
  width: {min: 8, max: 256, log: true}
  learning_rate: {min: 1e-4, max: 1.0, log: true}
  weight_decay: {min: 1e-4, max: 1.0, log: true}
