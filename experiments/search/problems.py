"""Made-up problems for the search benchmarks. All are minimised."""

import math
import zlib

import numpy as np


def cube(dimensions):
    return {f"x{index}": {"min": 0.0, "max": 1.0} for index in range(dimensions)}


def branin(x):
    a, b = 15 * x[0] - 5, 15 * x[1]
    square = (b - 5.1 / (4 * math.pi**2) * a**2 + 5 / math.pi * a - 6) ** 2
    return square + 10 * (1 - 1 / (8 * math.pi)) * math.cos(a) + 10 - 0.39788735772973816


def hartmann6(x):
    widths = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886],
        [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991],
        [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650],
        [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381],
    ]
    return 3.3223680114155147 - np.exp(-(widths * (np.array(x) - centres) ** 2).sum(axis=1)) @ [1, 1.2, 3, 3.2]


def hartmann3(x):
    """Of the first three coordinates."""
    widths = [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]]
    centres = [[0.3689, 0.117, 0.2673], [0.4699, 0.4387, 0.747], [0.1091, 0.8732, 0.5547], [0.0381, 0.5743, 0.8828]]
    return 3.862779787332663 - np.exp(-(widths * (np.array(x[:3]) - centres) ** 2).sum(axis=1)) @ [1, 1.2, 3, 3.2]


# Name: the function, whose minimum is 0; its dimensions; the standard deviation of the noise added to it.
SMOOTH = {"branin": (branin, 2, 0), "hartmann6": (hartmann6, 6, 0), "noisy10": (hartmann3, 10, 0.1)}


class Training:
    """Learning curves over six parameters. Each seed moves the optimum.

    A run falls from 1 to a level set by its distance from the optimum. `rugged` adds ripples and luck to that level,
    `noise` jitters each epoch, and `misleading` makes the runs that end best start slowest. The first parameter is
    the size: an epoch of the largest run takes `costs` times as long as one of the smallest.
    """

    def __init__(self, seed, epochs=30, rugged=0.0, noise=0.0, misleading=0.0, costs=1.0):
        rng = np.random.default_rng([seed, 7])
        self.parameters, self.epochs, self.seed = cube(6), epochs, seed
        self.rugged, self.noise, self.misleading, self.costs = rugged, noise, misleading, costs
        self.optimum = rng.uniform(0.1, 0.9, 6)
        self.weights = np.array([1, 6, 3, 1, 0.3, 0])
        self.waves = rng.normal(0, 15, (8, 6))
        self.typical = np.median([self.distance(x) for x in rng.random((200, 6))])

    def distance(self, x):
        return 1 - math.exp(-self.weights @ (x - self.optimum) ** 2)

    def __call__(self, config):
        x = np.array([config[name] for name in self.parameters])
        luck = np.random.default_rng([self.seed, zlib.crc32(x.tobytes())])
        distance = self.distance(x)
        level = 0.1 + 0.6 * distance + self.rugged * (np.sin(self.waves @ x).sum() / 2 + luck.normal()) ** 2 / 2
        slowness = math.exp(2 * (x[3] - 0.5)) * (1 + self.misleading * (1 - distance) ** 2)
        age = np.arange(1, self.epochs + 1) * (30 / self.epochs) / slowness
        left = 1 / (1 + age ** (3 if self.misleading else 1))
        values = level + (1 - level) * left + luck.normal(0, self.noise, self.epochs)
        return values, np.full(self.epochs, self.costs ** (x[0] - 0.5))
