"""One trial of a built-in network: its epochs, schedule and checkpoints. A subclass takes the steps."""

import dataclasses
import io
import json
import math
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import keras
import numpy as np

from hpsearch.images.balance import BALANCED_METRIC, class_weights
from hpsearch.models.builtin.augment import draw_warps
from hpsearch.models.builtin.schedule import Progress
from hpsearch.models.device import as_memory_error
from hpsearch.objectives.protocol import Setup, Training
from hpsearch.objectives.timing import stopwatch
from hpsearch.space.values import Config

NORM_MOMENTUM = 0.9
# Validation goes in batches of about this many pixels, whatever the trial's batch size.
VALIDATION_PIXELS = {"cpu": 2**17, "gpu": 2**21}

Arrays = Mapping[str, np.ndarray]


class Network(Protocol):
    """An architecture: all that decides the graph. Trials with equal ones share compiled steps."""

    def __hash__(self) -> int: ...

    @property
    def size(self) -> int: ...

    def initial(self, initializer: str, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The trainable weights and the moving statistics, each as one vector."""

    def skeleton(self) -> keras.Model:
        """For training: from pixels to logits, with `TunableDropout`. The values that it learns are left unset."""

    def model(self, config: Config, weights: np.ndarray, statistics: np.ndarray) -> keras.Model:
        """For the user: in stock float32 layers, from pixels to probabilities."""


@dataclass(frozen=True)
class Epoch:
    """All that is drawn or scheduled for one."""

    batches: list[np.ndarray]  # the first may be short
    warps: np.ndarray  # by image; the others are by step
    seeds: np.ndarray
    rates: list[float]
    counts: range  # the steps' numbers in the training, from 1
    shares: list[float] | None  # of each step's weights in those that are scored; None: the last step's alone


class BuiltinTraining(Training):
    """Every random draw comes from the seed and the epoch's number, so a pause cannot change the curve.

    A checkpoint is the same on every device and back end, so a study can move between them.
    """

    def __init__(self, setup: Setup, network: Network, labels: np.ndarray) -> None:
        self._setup, self._config, self._size, self._labels = setup, setup.config, network.size, labels
        self._class_weights = class_weights(labels, setup.metric)
        self._steps = math.ceil(len(labels) / self._config["batch_size"])
        with self._memory_guard():
            if setup.state is None:
                weights, statistics = network.initial(self._config["initializer"], self._random(0))
                state, self._progress = {"weights": weights, "statistics": statistics}, Progress()
            else:
                state = dict(np.load(io.BytesIO(setup.state)))
                self._progress = Progress(**json.loads(state.pop("progress").item()))
            self._load(state)
        self._weight_count = len(state["weights"]) + len(state["statistics"])
        self.finished = self._progress.out_of_patience(self._config)

    def step(self) -> dict[str, float] | None:
        if self.finished:
            return None
        epoch = self._plan()
        with self._memory_guard():
            loss, accuracy = self._train(epoch)
            val_loss, val_accuracy, balanced = self._validate()
        scores = {"loss": loss, "accuracy": accuracy, "val_loss": val_loss, "val_accuracy": val_accuracy}
        scores[BALANCED_METRIC] = balanced
        if not math.isfinite(loss + val_loss):
            scores = dict.fromkeys(scores, math.nan)
        gains: dict[str | None, float] = {"val_loss": -val_loss, BALANCED_METRIC: balanced}
        self._progress.record(gains.get(self._setup.metric, val_accuracy))
        self.finished = self._progress.out_of_patience(self._config)
        return scores | {"learning_rate": epoch.rates[0], "weights": self._weight_count}

    def save(self) -> bytes:
        return _packed({**self._state(), "progress": np.array(json.dumps(dataclasses.asdict(self._progress)))})

    def snapshot(self) -> bytes:
        weights, statistics = map(keras.ops.convert_to_numpy, self._scored())
        return _packed({"weights": weights, "statistics": statistics})

    def _random(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng((self._setup.seed, epoch))

    def _plan(self) -> Epoch:
        config, progress, images, steps = self._config, self._progress, len(self._labels), self._steps
        random = self._random(progress.epoch + 1)
        # The short batch goes first. If it came last, its noise would be in the weights and statistics that are scored.
        starts = range(images % config["batch_size"] or config["batch_size"], images, config["batch_size"])
        batches = np.split(random.permutation(images), starts)
        seeds = random.integers(2**30, size=(steps, 2), dtype=np.int32)
        with stopwatch.timing("data"):
            warps = draw_warps(config["augmentation"], images, self._size, random)
        rates = [progress.learning_rate(config, self._setup.epochs, step / steps) for step in range(steps)]
        counts = range(progress.epoch * steps + 1, (progress.epoch + 1) * steps + 1)
        shares = _shares(steps) if config["schedule"] == "cosine_averaged" else None
        return Epoch(batches, warps, seeds, rates, counts, shares)

    def _memory_guard(self) -> AbstractContextManager[None]:
        return as_memory_error("try a smaller batch_size, network or image_size", self._release)

    def _release(self) -> None:
        """Give up what is kept for later trials."""

    @abstractmethod
    def _load(self, state: Arrays) -> None:
        """Take up a new or a saved state."""

    @abstractmethod
    def _state(self) -> Arrays:
        """`weights`, `statistics`, and the optimiser's `slots` in rows; anything else may be dropped elsewhere."""

    @abstractmethod
    def _scored(self) -> list[object]:
        """The weights and statistics that are validated and delivered."""

    @abstractmethod
    def _train(self, epoch: Epoch) -> list[float]:
        """The loss and the accuracy."""

    @abstractmethod
    def _validate(self) -> list[float]:
        """The loss, the accuracy and the balanced accuracy. In float32, so that they are the delivered model's."""


def _shares(steps: int) -> list[float]:
    """Polyak averaging removes the noise of a high learning rate, as if the rate had decayed.

    Step n counts in proportion to n², so that the mean lags little behind a network that is still improving.
    """
    squares = [step**2 for step in range(1, steps + 1)]
    total = sum(squares)
    return [square / total for square in squares]


def _packed(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()
