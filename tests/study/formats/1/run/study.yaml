objective: train.py:run
metric: {name: loss, goal: minimize}
strategy: asha
budget: 6
epochs: 4
seed: 4
workers: 1
finalists: 2
epoch_timeout: 10m
parameters:
  rate: {min: 0.01, max: 0.5, default: 0.1}
trials:
  - {rate: 0.05}
