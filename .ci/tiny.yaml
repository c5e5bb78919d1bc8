# One trial more than skopt takes at random, so that its model is fitted.
strategy: skopt
budget: 11
epochs: 1
finalists: 0
parameters:
  filters: 2
  dense: 8
  batch_size: 512
  learning_rate: {min: 0.001, max: 0.01, log: true}
