# The thesis's best three jobs, with each optimiser at five rates and no early stop.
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
  activation: elu
  filters: [32, 64]
  kernel: [3, 5]
  dropout: [0.3, 0.5]
  optimizer: [sgd, adam, rmsprop]
  learning_rate: [0.05, 0.01, 0.001, 0.0001, 0.00001]
trials:
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: sgd, learning_rate: 0.05}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: sgd, learning_rate: 0.01}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: sgd, learning_rate: 0.001}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: sgd, learning_rate: 0.0001}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: sgd, learning_rate: 0.00001}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: adam, learning_rate: 0.05}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: adam, learning_rate: 0.01}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: adam, learning_rate: 0.001}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: adam, learning_rate: 0.0001}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: adam, learning_rate: 0.00001}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.05}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.01}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.001}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.0001}
  - {filters: 64, kernel: 3, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.00001}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: sgd, learning_rate: 0.05}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: sgd, learning_rate: 0.01}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: sgd, learning_rate: 0.001}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: sgd, learning_rate: 0.0001}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: sgd, learning_rate: 0.00001}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: adam, learning_rate: 0.05}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: adam, learning_rate: 0.01}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: adam, learning_rate: 0.001}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: adam, learning_rate: 0.0001}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: adam, learning_rate: 0.00001}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.05}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.01}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.001}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.0001}
  - {filters: 32, kernel: 5, dropout: 0.5, optimizer: rmsprop, learning_rate: 0.00001}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: sgd, learning_rate: 0.05}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: sgd, learning_rate: 0.01}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: sgd, learning_rate: 0.001}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: sgd, learning_rate: 0.0001}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: sgd, learning_rate: 0.00001}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: adam, learning_rate: 0.05}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: adam, learning_rate: 0.01}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: adam, learning_rate: 0.001}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: adam, learning_rate: 0.0001}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: adam, learning_rate: 0.00001}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: rmsprop, learning_rate: 0.05}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: rmsprop, learning_rate: 0.01}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: rmsprop, learning_rate: 0.001}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: rmsprop, learning_rate: 0.0001}
  - {filters: 32, kernel: 5, dropout: 0.3, optimizer: rmsprop, learning_rate: 0.00001}
