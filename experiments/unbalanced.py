"""Which way of training teaches the default VGG a rare class: none, weights in the loss, or balanced sampling?

Each task has 380 images of one Fashion-MNIST class and 20 of a similar one, of which 266 and 14 train and 57 and 3
choose the epoch. That epoch is scored on 200 other images of each class, since the 3 that are left could tell little.
"""

import argparse

import numpy as np
import pandas as pd
import tensorflow as tf

from hpsearch.images.balance import BALANCED_METRIC
from hpsearch.images.data import load_images
from hpsearch.models.builtin.parameters import DEFAULTS, default_epochs
from hpsearch.models.device import configure
from hpsearch.models.vgg import step
from hpsearch.models.vgg.network import Network
from hpsearch.models.vgg.training import HandTunedTraining, Shared, Split
from hpsearch.objectives.protocol import Resources, Setup

TASKS = {"T-shirt, shirt": (0, 6), "pullover, coat": (2, 4), "sneaker, sandal": (7, 5)}
SIZES = (266, 14), (57, 3), (200, 200)
WAYS = {"plain": "val_accuracy", "weights": BALANCED_METRIC, "sampling": "val_accuracy"}


def splits(images, labels, classes, seed):
    random = np.random.default_rng(seed)
    rows = [
        np.split(random.permutation(np.flatnonzero(labels == label)), np.cumsum(sizes))
        for label, sizes in zip(classes, zip(*SIZES, strict=True), strict=True)
    ]
    return [
        (images[np.concatenate([common, rare])], np.repeat(np.int32([0, 1]), sizes))
        for common, rare, sizes in zip(*rows, SIZES, strict=False)
    ]


class Resampled(Split):
    """Balanced sampling: in each epoch both classes come equally often, and the images of each come in turn."""

    def __init__(self, images, labels, seed):
        super().__init__(images, labels)
        self._random = np.random.default_rng(seed)

    def draw(self):
        classes = [self._random.permutation(np.flatnonzero(self.labels == label)) for label in (0, 1)]
        self._rows = np.concatenate([np.resize(rows, len(self) // 2) for rows in classes])

    def take(self, rows):
        return super().take(self._rows[rows])


def score(way, data, config, seed):
    """The balanced accuracy on the test images, at the epoch with the best on the validation images."""
    train, val, (images, labels) = data
    network, epochs = Network.of(config, *images.shape[2:], 2), default_epochs(len(train[1]), False)
    feed = Shared(train, val)
    if way == "sampling":
        feed.train = Resampled(*train, seed)
    training = HandTunedTraining(Setup(config, seed, epochs, WAYS[way]), network, feed)
    best = -1
    for _ in range(epochs):
        if way == "sampling":
            feed.train.draw()
        if (value := training.step()[BALANCED_METRIC]) > best:
            best, (weights, statistics) = value, training._scored()
    totals, _ = step.validation_step(network)(
        tf.constant(images), tf.constant(labels), weights=weights, statistics=statistics, totals=tf.zeros(2, tf.float64)
    )
    return float(totals[1]) / len(labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--augmentation", default="none")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    arguments = parser.parse_args()
    configure(Resources())
    sample, rows = load_images().split("train"), []
    config = DEFAULTS | {"augmentation": arguments.augmentation}
    for way in arguments.ways:
        for task, classes in TASKS.items():
            for seed in range(arguments.seeds):
                rows.append((way, task, score(way, splits(*sample, classes, seed), config, seed)))
    table = pd.DataFrame(rows, columns=["way", "task", "score"])
    print(table.pivot_table("score", "way", "task", ["mean", "std"], margins=True, sort=False).round(3).to_string())


if __name__ == "__main__":
    main()
