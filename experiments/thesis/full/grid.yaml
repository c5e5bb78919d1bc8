# The thesis's grid of 288 trainings. make_subset.py builds its data.
data: imagenet50
image_size: 224
strategy: grid
epochs: 100
finalists: 0
parameters:
  depth: 19
  dense: 512
  momentum: 0
  schedule: plateau
  patience: 13
  augmentation: light
  batch_size: [128, 256]
  filters: [32, 64]
  kernel: [3, 5]
  dropout: [0.3, 0.5]
  learning_rate: [0.01, 0.05]
  activation: [relu, elu, selu]
  optimizer: [sgd, adam, rmsprop]
