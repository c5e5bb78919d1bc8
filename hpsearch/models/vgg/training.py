"""The VGG's hand-tuned steps, for TensorFlow on a CPU."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from hpsearch.images.balance import balanced_accuracy
from hpsearch.models.builtin.parameters import is_penalised
from hpsearch.models.builtin.training import VALIDATION_PIXELS, Arrays, BuiltinTraining, Epoch
from hpsearch.models.vgg import optimizers
from hpsearch.models.vgg.convolution import cpu_has_bfloat16
from hpsearch.models.vgg.network import Network
from hpsearch.models.vgg.step import Traced, training_step, validation_step, warp
from hpsearch.objectives.protocol import Setup
from hpsearch.objectives.timing import stopwatch


class Split:
    """Images and labels, read a batch at a time from the memory map that workers share."""

    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self._images, self.labels = images, labels

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
        with stopwatch.timing("data"):
            return tf.constant(self._images[rows]), tf.constant(self.labels[rows])


class Shared:
    """What all the trials on a worker share."""

    def __init__(self, train: tuple[np.ndarray, np.ndarray], val: tuple[np.ndarray, np.ndarray]) -> None:
        self.train, self.val, self.warp, self.bfloat16 = Split(*train), Split(*val), Traced(warp), cpu_has_bfloat16()


class HandTunedTraining(BuiltinTraining):
    def __init__(self, setup: Setup, network: Network, shared: Shared) -> None:
        self._network, self._shared = network, shared
        self._means: list[tf.Variable] = []
        super().__init__(setup, network, shared.train.labels)

    def _load(self, state: Arrays) -> None:
        slots = optimizers.initial_slots(self._config["optimizer"], len(state["weights"]))
        if "slots" in state:
            slots[: len(state["slots"])] = state["slots"]  # Keras's optimisers leave out those that they do not use
        self._weights, self._statistics = tf.Variable(state["weights"]), tf.constant(state["statistics"])
        self._slots = [tf.Variable(slot) for slot in slots]

    def _state(self) -> Arrays:
        slots = np.stack([slot.numpy() for slot in self._slots])
        return {"weights": self._weights.numpy(), "statistics": self._statistics.numpy(), "slots": slots}

    def _latest(self) -> list[tf.Tensor]:
        return [self._weights.value(), self._statistics]

    def _scored(self) -> list[Any]:
        return [mean.value() for mean in self._means] or self._latest()

    def _train(self, epoch: Epoch) -> list[float]:
        config, shared = self._config, self._shared
        step = training_step(self._network, shared.bfloat16, is_penalised(config))
        rates = tf.constant([config["dropout"], config["l1"], config["l2"]], tf.float32)
        totals, class_weights = tf.zeros(2, tf.float64), tf.constant(self._class_weights)
        self._means = []  # freed before the new ones are made
        self._means = [tf.Variable(tf.zeros_like(vector)) for vector in self._latest() if epoch.shares]
        for number, (rows, rate, count) in enumerate(zip(epoch.batches, epoch.rates, epoch.counts, strict=True)):
            images, labels = shared.train.take(rows)
            plain = config["augmentation"] == "none"
            images = tf.cast(images, tf.float32) if plain else shared.warp(images, tf.constant(epoch.warps[rows]))
            gradient, self._statistics, totals = step(
                images,
                labels,
                weights=self._weights.value(),
                statistics=self._statistics,
                totals=totals,
                rates=rates,
                class_weights=class_weights,
                seed=tf.constant(epoch.seeds[number]),
                count=tf.constant(count, tf.float32),
            )
            optimizers.update(
                config["optimizer"], self._weights, self._slots, gradient, rate, config["momentum"], count
            )
            if epoch.shares:
                self._add_to_means(epoch.shares[number])
        return (totals.numpy() / len(shared.train)).tolist()

    def _add_to_means(self, share: float) -> None:
        for mean, vector in zip(self._means, self._latest(), strict=True):
            # Used as an in-place axpy: mean -= alpha * vector, in one pass.
            tf.raw_ops.ResourceApplyGradientDescent(var=mean.handle, alpha=-share, delta=vector)

    def _validate(self) -> list[float]:
        split, step = self._shared.val, validation_step(self._network)
        size = math.ceil(VALIDATION_PIXELS["cpu"] / self._size**2)
        totals, (weights, statistics) = tf.zeros(2, tf.float64), self._scored()
        hits = []
        for rows in np.split(np.arange(len(split)), range(size, len(split), size)):
            totals, found = step(*split.take(rows), weights=weights, statistics=statistics, totals=totals)
            hits.append(found)
        return [*(totals.numpy() / len(split)).tolist(), balanced_accuracy(np.concatenate(hits), split.labels)]
