"""The learning rate over a training, and when to stop it."""

import math
from dataclasses import dataclass

from hpsearch.space.values import Config

PLATEAU_EPOCHS = 3
PLATEAU_FACTOR = 0.1


@dataclass
class Progress:
    """How far a training has come. With the configuration, it fixes the learning rate and the stop."""

    epoch: int = 0
    best: float = -math.inf
    stale: int = 0  # epochs since the best one
    cuts: int = 0  # of the learning rate, under the plateau schedule

    def record(self, score: float) -> None:
        """End an epoch with this validation score; higher is better."""
        self.epoch += 1
        self.stale = 0 if score > self.best else self.stale + 1
        self.best = max(self.best, score)
        if self.stale and self.stale % PLATEAU_EPOCHS == 0:
            self.cuts += 1

    def out_of_patience(self, config: Config) -> bool:
        return config["patience"] is not None and self.stale >= config["patience"]

    def learning_rate(self, config: Config, epochs: int, share: float = 0) -> float:
        """The rate after this share of the coming epoch, in a training of `epochs`."""
        match config["schedule"]:
            case "plateau":
                factor = PLATEAU_FACTOR**self.cuts
            case "cosine" | "cosine_averaged":
                factor = (1 + math.cos(math.pi * min((self.epoch + share) / epochs, 1))) / 2
            case _:
                factor = 1
        return config["learning_rate"] * factor


def nadam_momentum(step: int) -> float:
    """Keras's schedule, which rises to 0.9."""
    return 0.9 * (1 - 0.5 * 0.96**step)


def nadam_product(step: int) -> float:
    """Of all the momenta so far; about 0 after 300."""
    return math.prod(map(nadam_momentum, range(1, min(step, 300) + 1)))
