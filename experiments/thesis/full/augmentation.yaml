# The thesis's best job, with each kind of augmentation and no early stop.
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
  batch_size: 128
  optimizer: sgd
  learning_rate: 0.05
  activation: elu
  filters: 64
  kernel: 3
  dropout: 0.5
  augmentation: [none, light, heavy]
