# The curves of experiments/thesis/small/grid.yaml: narrow VGG-19s on Fashion-MNIST (Zalando Research, MIT licence).
metric: {name: val_accuracy, goal: maximize}
epochs: 25
parameters:
  batch_size: [128, 256]
  filters: [4, 8]
  kernel: [3, 5]
  dropout: [0.3, 0.5]
  learning_rate: [0.01, 0.05]
  activation: [relu, elu, selu]
  optimizer: [sgd, adam, rmsprop]
