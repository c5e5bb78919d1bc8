"""Core-seconds of the built-in VGG beside `model.fit` on the same network, images and single thread.

    python experiments/speed/vgg_step.py [--repeats N]

An epoch is 1,024 training and 256 validation images of the embedded sample, in batches of 64, with no augmentation.
"First" is what a new shape costs beyond an ordinary epoch: building, tracing and preparing kernels.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

from hpsearch.images.data import ImageData, load_images
from hpsearch.models.builtin.objective import BuiltinObjective
from hpsearch.models.builtin.parameters import DEFAULTS
from hpsearch.objectives.protocol import Resources, Setup

COUNTS = {"train": 1024, "val": 256}
NETWORKS = [
    {"depth": 11, "filters": 8, "activation": "relu"},
    {"depth": 11, "filters": 16, "activation": "relu"},
    {"depth": 13, "filters": 12, "activation": "relu", "kernel": 5},
    {"depth": 19, "filters": 8, "activation": "selu"},
    {"depth": 19, "filters": 24, "activation": "elu"},
]


class Few(ImageData):
    def split(self, name):
        return tuple(array[: COUNTS[name]] for array in super().split(name))


def plain_epoch(objective: BuiltinObjective, config: dict, snapshot: bytes) -> Callable:
    model = objective.model(config, snapshot)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    train, val = map(objective.data.split, COUNTS)
    return partial(model.fit, *train, validation_data=val, batch_size=64, verbose=0)


def timed(function: Callable) -> tuple:
    start = time.process_time()
    return function(), time.process_time() - start


def measure(build: Callable, repeats: int) -> tuple[float, str]:
    epoch, building = timed(build)
    first, *seconds = (timed(epoch)[1] for _ in range(repeats + 1))
    median = statistics.median(seconds)
    return median, f"{median:.2f} ({min(seconds):.2f}–{max(seconds):.2f}) | {building + first - median:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    objective = BuiltinObjective(Few.open(load_images().folder))
    objective.prepare(Resources(threads=1))
    print("| network | epoch | first | `fit` epoch | `fit` first | epoch ratio |")
    for network in NETWORKS:
        setup = Setup(DEFAULTS | network | {"schedule": "constant"}, 0, repeats + 1)
        ours, our_cells = measure(lambda setup=setup: objective.start(setup).step, repeats)
        snapshot = objective.start(setup).snapshot()
        plain, plain_cells = measure(partial(plain_epoch, objective, setup.config, snapshot), repeats)
        name = "VGG-{depth}, {filters} filters, {kernel}×{kernel}, {activation}".format(**setup.config)
        print(f"| {name} | {our_cells} | {plain_cells} | {plain / ours:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
