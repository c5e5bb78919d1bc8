# The thesis's best three jobs, with and without batch normalisation and dropout. Two of them differ only in dropout.
data: imagenet50
image_size: 224
strategy: manual
epochs: 100
finalists: 0
parameters:
  depth: 19
  dense: 512
  momentum: 0
  schedule: plateau
  augmentation: light
  batch_size: 128
  optimizer: sgd
  learning_rate: 0.05
  activation: elu
  filters: [32, 64]
  kernel: [3, 5]
  dropout: [0, 0.3, 0.5]
  batch_norm: [true, false]
trials:
  - {filters: 64, kernel: 3, dropout: 0.5, batch_norm: true}
  - {filters: 64, kernel: 3, dropout: 0.5, batch_norm: false}
  - {filters: 64, kernel: 3, dropout: 0, batch_norm: true}
  - {filters: 64, kernel: 3, dropout: 0, batch_norm: false}
  - {filters: 32, kernel: 5, dropout: 0.5, batch_norm: true}
  - {filters: 32, kernel: 5, dropout: 0.5, batch_norm: false}
  - {filters: 32, kernel: 5, dropout: 0.3, batch_norm: true}
  - {filters: 32, kernel: 5, dropout: 0.3, batch_norm: false}
  - {filters: 32, kernel: 5, dropout: 0, batch_norm: true}
  - {filters: 32, kernel: 5, dropout: 0, batch_norm: false}
