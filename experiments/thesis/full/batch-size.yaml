# The thesis's best three jobs, in batches of 128 and smaller.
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
  optimizer: sgd
  learning_rate: 0.05
  activation: elu
  filters: [32, 64]
  kernel: [3, 5]
  dropout: [0.3, 0.5]
  batch_size: [25, 32, 50, 64, 100, 128]
trials:
  - {filters: 64, kernel: 3, dropout: 0.5, batch_size: 25}
  - {filters: 64, kernel: 3, dropout: 0.5, batch_size: 32}
  - {filters: 64, kernel: 3, dropout: 0.5, batch_size: 50}
  - {filters: 64, kernel: 3, dropout: 0.5, batch_size: 64}
  - {filters: 64, kernel: 3, dropout: 0.5, batch_size: 100}
  - {filters: 64, kernel: 3, dropout: 0.5, batch_size: 128}
  - {filters: 32, kernel: 5, dropout: 0.5, batch_size: 25}
  - {filters: 32, kernel: 5, dropout: 0.5, batch_size: 32}
  - {filters: 32, kernel: 5, dropout: 0.5, batch_size: 50}
  - {filters: 32, kernel: 5, dropout: 0.5, batch_size: 64}
  - {filters: 32, kernel: 5, dropout: 0.5, batch_size: 100}
  - {filters: 32, kernel: 5, dropout: 0.5, batch_size: 128}
  - {filters: 32, kernel: 5, dropout: 0.3, batch_size: 25}
  - {filters: 32, kernel: 5, dropout: 0.3, batch_size: 32}
  - {filters: 32, kernel: 5, dropout: 0.3, batch_size: 50}
  - {filters: 32, kernel: 5, dropout: 0.3, batch_size: 64}
  - {filters: 32, kernel: 5, dropout: 0.3, batch_size: 100}
  - {filters: 32, kernel: 5, dropout: 0.3, batch_size: 128}
