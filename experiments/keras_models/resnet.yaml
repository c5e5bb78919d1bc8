model: resnet.py:build
metric: {name: val_accuracy, goal: maximize}
budget: 6
epochs: 9
parameters:
  blocks: [1, 2, 3]
  filters: [8, 16]
  dropout: {min: 0, max: 0.4, step: 0.1}
  learning_rate: {min: 3e-4, max: 1e-2, log: true}
  batch_size: [32, 64]
