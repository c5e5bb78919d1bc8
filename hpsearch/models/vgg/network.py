"""The one definition of the VGG: a list of layers, each with its stock Keras form and its form in plain ops."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hpsearch.models.device import Device
from hpsearch.models.vgg.convolution import convolve
from hpsearch.space.values import Config

CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
WIDTHS = (1, 2, 4, 8, 8)
NORM_MOMENTUM = 0.9
NORM_EPSILON = 1e-3
FUSED_NORM_CHANNELS = 8  # oneDNN's fused batch norm is several times slower unless the channels are a multiple of this


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    fill: float | None = None  # the initial value; None for a kernel, which gets the initialiser and L1/L2 penalties
    trainable: bool = True

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass
class ForwardPass:
    """What one forward pass tells its layers, and what they hand back."""

    device: Device
    training: bool = False
    dropout: tf.Tensor = None
    seed: tf.Tensor = None
    moments: list[tf.Tensor] = field(default_factory=list)  # the batch's means and variances, in `statistics` order


class Layer(ABC):
    def weights(self) -> list[Weight]:
        """In the same order as in the stock Keras layer."""
        return []

    @abstractmethod
    def stock(self, config: Config) -> keras.Layer: ...

    @abstractmethod
    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor: ...


class Rescale(Layer):
    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Rescaling(1 / 255)

    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        return x * (1 / 255)


@dataclass
class Convolution(Layer):
    kernel: int
    inputs: int
    outputs: int

    def weights(self) -> list[Weight]:
        return [Weight((self.kernel, self.kernel, self.inputs, self.outputs)), Weight((self.outputs,), 0)]

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Conv2D(self.outputs, self.kernel, padding="same", **_kernel_options(config))

    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        return convolve(x, weights[0], weights[1], run.device)


@dataclass
class Dense(Layer):
    inputs: int
    outputs: int

    def weights(self) -> list[Weight]:
        return [Weight((self.inputs, self.outputs)), Weight((self.outputs,), 0)]

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Dense(self.outputs, **_kernel_options(config))

    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(x, weights[0]), weights[1])


@dataclass
class Activation(Layer):
    name: str

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Activation(self.name)

    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        with x.graph.gradient_override_map({"Elu": "EluFromOutput", "Selu": "SeluFromOutput"}):
            return getattr(tf.nn, self.name)(x)


# TensorFlow's own gradients take the exponential again, in up to seven passes over the input.
tf.RegisterGradient("EluFromOutput")(lambda op, dy: tf.raw_ops.EluGrad(gradients=dy, outputs=op.outputs[0]))
tf.RegisterGradient("SeluFromOutput")(lambda op, dy: tf.raw_ops.SeluGrad(gradients=dy, outputs=op.outputs[0]))


@dataclass
class PRelu(Layer):
    """One learnt slope for each channel."""

    shape: tuple[int, ...]

    def weights(self) -> list[Weight]:
        return [Weight(self.shape, 0)]

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.PReLU(shared_axes=list(range(1, len(self.shape))) or None)

    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        return tf.nn.relu(x) - weights[0] * tf.nn.relu(-x)


@dataclass
class BatchNorm(Layer):
    channels: int

    def weights(self) -> list[Weight]:
        shape = (self.channels,)
        return [Weight(shape, 1), Weight(shape, 0), Weight(shape, 0, False), Weight(shape, 1, False)]

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.BatchNormalization(momentum=NORM_MOMENTUM, epsilon=NORM_EPSILON)

    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        if self.channels % FUSED_NORM_CHANNELS and not run.device.gpu:
            return self._by_rows(x, weights, run)
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            x, *weights[: 2 if run.training else 4], epsilon=NORM_EPSILON, is_training=run.training
        )
        if run.training:
            # The fused op divides the variance by n - 1, and Keras by n.
            count = tf.cast(tf.size(x, tf.int64), tf.float32) / self.channels
            run.moments += [mean, variance * (1 - 1 / count)]
        return y

    def _by_rows(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        """Batch norm in plain ops. Width and channels are merged, since ops are slow along a short last axis."""
        side = x.shape[1]
        scale, offset, mean, variance = weights

        def average(rows: tf.Tensor) -> tf.Tensor:
            return tf.reduce_mean(tf.reshape(tf.reduce_mean(rows, 0), (side, self.channels)), 0)

        rows = tf.reshape(x, (-1, side * self.channels))
        if run.training:
            mean = average(rows)
        rows = tf.nn.bias_add(rows, tf.tile(-mean, [side]))
        if run.training:
            variance = average(rows * rows)
            run.moments += [mean, variance]
        rows *= tf.tile(scale * tf.math.rsqrt(variance + NORM_EPSILON), [side])
        return tf.reshape(tf.nn.bias_add(rows, tf.tile(offset, [side])), (-1, side, side, self.channels))


@dataclass
class Pool(Layer):
    """Halves each side, rounding up, so that no pixel is dropped and no map shrinks to nothing."""

    kind: str

    def stock(self, config: Config) -> keras.Layer:
        return (keras.layers.MaxPooling2D if self.kind == "max" else keras.layers.AveragePooling2D)(2, padding="same")

    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        return (tf.nn.max_pool2d if self.kind == "max" else tf.nn.avg_pool2d)(x, 2, 2, "SAME")


class Flatten(Layer):
    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Flatten()

    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        return tf.reshape(x, (-1, math.prod(x.shape[1:])))


@dataclass
class Dropout(Layer):
    number: int  # gives each layer masks of its own

    def stock(self, config: Config) -> keras.Layer:
        return keras.layers.Dropout(config["dropout"])

    def apply(self, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
        if not run.training:
            return x
        kept = tf.random.stateless_uniform(tf.shape(x), run.seed + self.number) >= run.dropout
        return x * (tf.cast(kept, tf.float32) / (1 - run.dropout))


def _kernel_options(config: Config) -> dict[str, Any]:
    penalty = keras.regularizers.L1L2(config["l1"], config["l2"]) if config["l1"] or config["l2"] else None
    return {"kernel_initializer": config["initializer"], "kernel_regularizer": penalty}


@dataclass(frozen=True)
class Network:
    """The architecture: all that decides the graph. Trials with equal ones share traced steps.

    Its values live in two flat vectors: the trainable `weights` and BatchNorm's moving `statistics`.
    """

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
            return np.ravel(kind(**options)(weight.shape, "float32"))

        weights, statistics = (
            np.concatenate([np.empty(0, np.float32), *map(draw, self.layout(trainable))]) for trainable in (True, False)
        )
        return weights, statistics

    def unpack(self, flat: tf.Tensor, trainable: bool) -> list[tf.Tensor]:
        layout = self.layout(trainable)
        parts = tf.split(flat, [weight.size for weight in layout]) if layout else []
        return [
            part if len(weight.shape) == 1 else tf.reshape(part, weight.shape)
            for part, weight in zip(parts, layout, strict=True)
        ]

    def logits(
        self, x: tf.Tensor, weights: list[tf.Tensor], statistics: list[tf.Tensor], run: ForwardPass
    ) -> tf.Tensor:
        """The forward pass in plain ops, on unpacked values."""
        values = {True: iter(weights), False: iter(statistics)}
        for layer in self.layers():
            x = layer.apply(x, [next(values[weight.trainable]) for weight in layer.weights()], run)
        return x

    def model(self, config: Config, weights: np.ndarray, statistics: np.ndarray) -> keras.Model:
        """The same network in stock float32 layers, from pixels to probabilities."""
        layers = [layer.stock(config) for layer in self.layers()]
        pixels = keras.Input((self.size, self.size, self.channels), name="image")
        model = keras.Sequential([pixels, *layers, keras.layers.Activation("softmax")], name=f"vgg{self.depth}")
        values = {True: iter(self.unpack(weights, True)), False: iter(self.unpack(statistics, False))}
        for variable in model.weights:
            variable.assign(next(values[variable.trainable]))
        return model
