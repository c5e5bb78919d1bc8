"""An ordinary program that knows nothing of hpsearch: `hpsearch run experiments/own_code/program.yaml`.

It fits a line by gradient descent with momentum.
"""

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float)
parser.add_argument("--momentum", type=float)
parser.add_argument("--epochs", type=int)
options = parser.parse_args()

points = [(x / 10, 3 * x / 10 - 1) for x in range(20)]
slope = offset = slope_step = offset_step = 0.0
for epoch in range(1, options.epochs + 1):
    errors = [(slope * x + offset - y, x) for x, y in points]
    slope_step = options.momentum * slope_step - options.rate * sum(error * x for error, x in errors) / len(points)
    offset_step = options.momentum * offset_step - options.rate * sum(error for error, _ in errors) / len(points)
    slope, offset = slope + slope_step, offset + offset_step
    print(f"epoch {epoch}: loss={sum((slope * x + offset - y) ** 2 for x, y in points) / len(points)}")
