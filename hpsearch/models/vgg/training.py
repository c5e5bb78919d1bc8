"""One trial of the built-in VGG on a worker."""

import dataclasses
import io
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from hpsearch.images.balance import BALANCED_METRIC, balanced_accuracy, class_weights
from hpsearch.models.device import Device
from hpsearch.models.vgg import augment, optimizers
from hpsearch.models.vgg.averaging import EpochMean
from hpsearch.models.vgg.network import Network
from hpsearch.models.vgg.schedule import Progress
from hpsearch.models.vgg.step import Traced, training_step, validation_step
from hpsearch.objectives.protocol import Setup, Training
from hpsearch.objectives.timing import stopwatch

# Validation goes in batches of about this many pixels, whatever the trial's batch size.
VALIDATION_PIXELS = {"cpu": 2**17, "gpu": 2**21}


class Split:
    """Images and labels, read a batch at a time from the shared memory map or from a copy on the device."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, on_device: bool) -> None:
        self._images = tf.identity(images) if on_device else images
        self.labels = labels

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
        with stopwatch.timing("data"):
            images = tf.gather(self._images, rows) if tf.is_tensor(self._images) else tf.constant(self._images[rows])
            return images, tf.constant(self.labels[rows])


class Feed:
    """What all the trials on a worker share: the images and the traced augmentation."""

    def __init__(
        self, train: tuple[np.ndarray, np.ndarray], val: tuple[np.ndarray, np.ndarray], device: Device
    ) -> None:
        fits = train[0].nbytes + val[0].nbytes <= device.data_bytes
        self.train, self.val = Split(*train, fits), Split(*val, fits)
        self.warp = Traced(augment.warp)  # apart from the step, since XLA cannot compile it


class VggTraining(Training):
    """Every random draw comes from the seed and the epoch's number, so a pause cannot change the curve."""

    def __init__(self, setup: Setup, network: Network, feed: Feed, device: Device) -> None:
        self._setup, self._config = setup, setup.config
        self._network, self._feed, self._device = network, feed, device
        with _as_memory_error():
            if setup.state is None:
                weights, statistics = network.initial(self._config["initializer"], self._random(0))
                slots = optimizers.initial_slots(self._config["optimizer"], len(weights))
                self._progress = Progress()
            else:
                state = np.load(io.BytesIO(setup.state))
                weights, statistics, slots = state["weights"], state["statistics"], state["slots"]
                self._progress = Progress(**json.loads(state["progress"].item()))
            self._weights = tf.Variable(weights)
            self._statistics = tf.constant(statistics)
            self._slots = [tf.Variable(slot) for slot in slots]
        self._class_weights = tf.constant(class_weights(feed.train.labels, setup.metric))
        self._mean: EpochMean | None = None
        self.finished = self._progress.out_of_patience(self._config)

    def step(self) -> dict[str, float] | None:
        if self.finished:
            return None
        rate = self._progress.learning_rate(self._config, self._setup.epochs)
        with _as_memory_error():
            loss, accuracy = self._train()
            val_loss, val_accuracy, balanced = self._validate()
        scores = {"loss": loss, "accuracy": accuracy, "val_loss": val_loss, "val_accuracy": val_accuracy}
        scores[BALANCED_METRIC] = balanced
        if not math.isfinite(loss + val_loss):
            scores = dict.fromkeys(scores, math.nan)
        gains: dict[str | None, float] = {"val_loss": -val_loss, BALANCED_METRIC: balanced}
        self._progress.record(gains.get(self._setup.metric, val_accuracy))
        self.finished = self._progress.out_of_patience(self._config)
        return scores | {"learning_rate": rate, "weights": self._weights.shape[0] + self._statistics.shape[0]}

    def save(self) -> bytes:
        progress = json.dumps(dataclasses.asdict(self._progress))
        slots = np.stack([slot.numpy() for slot in self._slots])
        return _packed(*self._latest(), slots=slots, progress=np.array(progress))

    def snapshot(self) -> bytes:
        return _packed(*self._scored())

    def _latest(self) -> list[tf.Tensor]:
        """The weights and statistics from which training goes on."""
        return [self._weights.value(), self._statistics]

    def _scored(self) -> list[tf.Tensor]:
        """The weights and statistics that are validated and delivered: the epoch's mean, if there is one."""
        return [vector.value() for vector in self._mean.values] if self._mean else self._latest()

    def _random(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng((self._setup.seed, epoch))

    def _train(self) -> list[float]:
        config, progress, split = self._config, self._progress, self._feed.train
        random = self._random(progress.epoch + 1)
        step = training_step(self._network, self._device, bool(config["l1"] or config["l2"]))
        rates = tf.constant([config["dropout"], config["l1"], config["l2"]], tf.float32)
        totals = tf.zeros(2, tf.float64)
        # The short batch goes first. If it came last, its noise would be in the weights and statistics that are scored.
        starts = range(len(split) % config["batch_size"] or config["batch_size"], len(split), config["batch_size"])
        batches = np.split(random.permutation(len(split)), starts)
        seeds = random.integers(2**30, size=(len(batches), 2), dtype=np.int32)
        with stopwatch.timing("data"):
            warps = augment.draw_warps(config["augmentation"], len(split), self._network.size, random)
        if config["schedule"] == "cosine_averaged":
            self._mean = EpochMean(len(batches), *self._latest())
        for number, rows in enumerate(batches):
            count = progress.epoch * len(batches) + number + 1
            images, labels = split.take(rows)
            plain = config["augmentation"] == "none"
            images = tf.cast(images, tf.float32) if plain else self._feed.warp(images, tf.constant(warps[rows]))
            gradient, self._statistics, totals = step(
                images,
                labels,
                weights=self._weights.value(),
                statistics=self._statistics,
                totals=totals,
                rates=rates,
                class_weights=self._class_weights,
                seed=tf.constant(seeds[number]),
                count=tf.constant(count, tf.float32),
            )
            rate = progress.learning_rate(config, self._setup.epochs, number / len(batches))
            optimizers.update(
                config["optimizer"], self._weights, self._slots, gradient, rate, config["momentum"], count
            )
            if self._mean:
                self._mean.add(number + 1, *self._latest())
        return (totals.numpy() / len(split)).tolist()

    def _validate(self) -> list[float]:
        split, step = self._feed.val, validation_step(self._network, self._device)
        size = math.ceil(VALIDATION_PIXELS["gpu" if self._device.gpu else "cpu"] / self._network.size**2)
        totals, (weights, statistics) = tf.zeros(2, tf.float64), self._scored()
        hits = []
        for rows in np.split(np.arange(len(split)), range(size, len(split), size)):
            totals, found = step(*split.take(rows), weights=weights, statistics=statistics, totals=totals)
            hits.append(found)
        return [*(totals.numpy() / len(split)).tolist(), balanced_accuracy(np.concatenate(hits), split.labels)]


def _packed(weights: tf.Tensor, statistics: tf.Tensor, **more: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, weights=weights.numpy(), statistics=statistics.numpy(), **more)
    return buffer.getvalue()


@contextmanager
def _as_memory_error() -> Iterator[None]:
    """TensorFlow's own out-of-memory message is pages long, and begins with a stack trace."""
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise MemoryError("out of memory; try a smaller batch_size, filters or image_size") from error
