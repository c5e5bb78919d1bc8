# The thesis's follow-ups, each a change to the counterpart of its best job. Run it with several seeds.
image_size: 16
strategy: manual
epochs: 25
finalists: 0
parameters:
  depth: 19
  dense: 64
  momentum: 0
  schedule: plateau
  filters: 8
  kernel: 3
  activation: elu
  optimizer: {values: [sgd, adam, rmsprop], default: sgd}
  learning_rate: {values: [0.05, 0.001, 0.0001, 0.00001], default: 0.05}
  augmentation: {values: [none, light, heavy], default: light}
  batch_norm: {values: [true, false], default: true}
  dropout: {values: [0, 0.5], default: 0.5}
  batch_size: {values: [25, 32, 50, 64, 100, 128], default: 128}
trials:
  - {}
  - {optimizer: adam, learning_rate: 0.001}
  - {optimizer: adam, learning_rate: 0.0001}
  - {optimizer: adam, learning_rate: 0.00001}
  - {optimizer: rmsprop, learning_rate: 0.001}
  - {optimizer: rmsprop, learning_rate: 0.0001}
  - {optimizer: rmsprop, learning_rate: 0.00001}
  - {augmentation: none}
  - {augmentation: heavy}
  - {batch_norm: false}
  - {dropout: 0}
  - {batch_norm: false, dropout: 0}
  - {batch_size: 25}
  - {batch_size: 32}
  - {batch_size: 50}
  - {batch_size: 64}
  - {batch_size: 100}
