"""The one definition of the VGG: a list of layers, each with its weights and its stock Keras form."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import keras
import numpy as np

from hpsearch.models.builtin import flat
from hpsearch.models.builtin.parameters import is_penalised
from hpsearch.models.builtin.trainee import TunableDropout
from hpsearch.models.builtin.training import NORM_MOMENTUM
from hpsearch.space.values import Config

CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
WIDTHS = (1, 2, 4, 8, 8)
NORM_EPSILON = 1e-3


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    fill: float | None = None  # the initial value; None for a kernel, which gets the initialiser and L1/L2 penalties
    trainable: bool = True

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Layer(ABC):
    def weights(self) -> list[Weight]:
        """In the same order as in the stock Keras layer."""
        return []

    @abstractmethod
    def stock(self, config: Config) -> keras.Layer: ...


class Rescale(Layer):
    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Rescaling(1 / 255)


@dataclass
class Convolution(Layer):
    kernel: int
    inputs: int
    outputs: int

    def weights(self) -> list[Weight]:
        return [Weight((self.kernel, self.kernel, self.inputs, self.outputs)), Weight((self.outputs,), 0)]

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Conv2D(self.outputs, self.kernel, padding="same", **_kernel_options(config))


@dataclass
class Dense(Layer):
    inputs: int
    outputs: int

    def weights(self) -> list[Weight]:
        return [Weight((self.inputs, self.outputs)), Weight((self.outputs,), 0)]

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Dense(self.outputs, **_kernel_options(config))


@dataclass
class Activation(Layer):
    name: str

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Activation(self.name)


@dataclass
class PRelu(Layer):
    """One learnt slope for each channel."""

    shape: tuple[int, ...]

    def weights(self) -> list[Weight]:
        return [Weight(self.shape, 0)]

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.PReLU(shared_axes=list(range(1, len(self.shape))) or None)


@dataclass
class BatchNorm(Layer):
    channels: int

    def weights(self) -> list[Weight]:
        shape = (self.channels,)
        return [Weight(shape, 1), Weight(shape, 0), Weight(shape, 0, False), Weight(shape, 1, False)]

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.BatchNormalization(momentum=NORM_MOMENTUM, epsilon=NORM_EPSILON)


@dataclass
class Pool(Layer):
    """Halves each side, rounding up, so that no pixel is dropped and no map shrinks to nothing."""

    kind: str

    def stock(self, config: Config) -> keras.Layer:
        return (keras.layers.MaxPooling2D if self.kind == "max" else keras.layers.AveragePooling2D)(2, padding="same")


class Flatten(Layer):
    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Flatten()


@dataclass
class Dropout(Layer):
    number: int  # gives each layer masks of its own

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Dropout(config["dropout"])


def _kernel_options(config: Config) -> dict[str, Any]:
    penalty = keras.regularizers.L1L2(config["l1"], config["l2"]) if is_penalised(config) else None
    return {"kernel_initializer": config["initializer"], "kernel_regularizer": penalty}


@dataclass(frozen=True)
class Network:
    """A VGG, as a `builtin.training.Network`."""

    size: int
    channels: int
    classes: int
    depth: int
    filters: int
    kernel: int
    dense: int
    batch_norm: bool
    activation: str
    pooling: str

    @classmethod
    def of(cls, config: Config, size: int, channels: int, classes: int) -> "Network":
        return cls(size, channels, classes, *(config[item.name] for item in fields(cls)[3:]))

    def layers(self) -> list[Layer]:
        """From pixels (0 to 255) to logits."""
        layers: list[Layer] = [Rescale()]
        side, width = self.size, self.channels
        for convolutions, factor in zip(CONVOLUTIONS[self.depth], WIDTHS, strict=True):
            for _ in range(convolutions):
                inputs, width = width, factor * self.filters
                layers += [Convolution(self.kernel, inputs, width), self._activation(1, 1, width)]
            if self.batch_norm:
                layers.append(BatchNorm(width))
            layers.append(Pool(self.pooling))
            side = math.ceil(side / 2)
        layers.append(Flatten())
        for number, inputs in enumerate((side * side * width, self.dense)):
            layers += [Dense(inputs, self.dense), self._activation(self.dense), Dropout(number)]
        return [*layers, Dense(self.dense, self.classes)]

    def _activation(self, *shape: int) -> Layer:
        return PRelu(shape) if self.activation == "prelu" else Activation(self.activation)

    def layout(self, trainable: bool) -> list[Weight]:
        """The parts of `weights`, or of `statistics`."""
        return [weight for layer in self.layers() for weight in layer.weights() if weight.trainable == trainable]

    def initial(self, initializer: str, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        kind = type(keras.initializers.get(initializer))

        def draw(weight: Weight) -> np.ndarray:
            if weight.fill is not None:
                return np.full(weight.size, weight.fill, np.float32)
            options = {"seed": int(random.integers(2**31 - 1))} if "seed" in kind().get_config() else {}
            return keras.ops.convert_to_numpy(kind(**options)(weight.shape, "float32"))

        weights, statistics = (flat.pack([*map(draw, self.layout(trainable))]) for trainable in (True, False))
        return weights, statistics

    def skeleton(self) -> keras.Model:
        unset: Config = {"initializer": "zeros", "l1": 0, "l2": 0}
        return self._model([TunableDropout() if isinstance(it, Dropout) else it.stock(unset) for it in self.layers()])

    def model(self, config: Config, weights: np.ndarray, statistics: np.ndarray) -> keras.Model:
        layers = [layer.stock(config) for layer in self.layers()]
        return flat.load(self._model([*layers, keras.layers.Activation("softmax")]), weights, statistics)

    def _model(self, layers: list[keras.Layer]) -> keras.Model:
        pixels = keras.Input((self.size, self.size, self.channels), name="image")
        return keras.Sequential([pixels, *layers], name=f"vgg{self.depth}")
