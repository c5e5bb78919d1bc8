command: [python, program.py, --epochs, "{epochs}"]
metric: {name: loss, goal: minimize}
epochs: 20
budget: 10
parameters:
  rate: {min: 0.001, max: 2.0, log: true}
  momentum: {min: 0, max: 0.9, step: 0.1}
