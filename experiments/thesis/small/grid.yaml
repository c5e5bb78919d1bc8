# The thesis's grid for two cores: narrower networks, the embedded Fashion-MNIST sample at 16 pixels, and fewer epochs.
image_size: 16
strategy: grid
epochs: 25
finalists: 0
parameters:
  depth: 19
  dense: 64
  augmentation: light
  momentum: 0
  schedule: plateau
  patience: 13
  batch_size: [128, 256]
  filters: [4, 8]
  kernel: [3, 5]
  dropout: [0.3, 0.5]
  learning_rate: [0.01, 0.05]
  activation: [relu, elu, selu]
  optimizer: [sgd, adam, rmsprop]
