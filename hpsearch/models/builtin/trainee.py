"""A built-in network as the Keras model that is trained. What trials vary is its input, so they share its steps."""

import math
from dataclasses import dataclass

import keras
from keras import ops

from hpsearch.models.backends import Nest, Tensor
from hpsearch.models.builtin.augment import warp
from hpsearch.models.builtin.flat import learnt_by, unpack


class TunableDropout(keras.Layer):
    """Keras's own holds its rate as a constant of the compiled step."""

    def __init__(self) -> None:
        super().__init__()
        self.rate = self.add_weight(shape=(), initializer="zeros", trainable=False, autocast=False)
        self.seeds = keras.random.SeedGenerator(0)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not training:
            return x
        kept = keras.random.uniform(ops.shape(x), seed=self.seeds, dtype="float32") >= self.rate
        return x * ops.cast(ops.cast(kept, "float32") / (1 - self.rate), x.dtype)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


@dataclass(frozen=True, eq=False)
class Skeleton:
    """A Keras model that is called with values from outside. Not a layer, so that a `Trainee` does not track it."""

    model: keras.Model
    weights: list[keras.Variable]
    statistics: list[keras.Variable]
    dropouts: list[TunableDropout]

    @classmethod
    def of(cls, model: keras.Model) -> "Skeleton":
        dropouts = [layer for layer in model._flatten_layers() if isinstance(layer, TunableDropout)]
        return cls(model, *learnt_by(model), dropouts)

    def compute_in(self, policy: str) -> None:
        """The last layer stays in float32, as the loss needs."""
        for layer in self.model._flatten_layers():
            if layer is not self.model.layers[-1] and layer.dtype_policy.name != policy:
                layer.dtype_policy = policy

    def bind(self, weights: Tensor, statistics: Tensor) -> list[tuple[keras.Variable, Tensor]]:
        values = [*_parts(weights, self.weights), *_parts(statistics, self.statistics)]
        return list(zip(self.weights + self.statistics, values, strict=True))

    def logits(self, weights: Tensor, statistics: Tensor, images: Tensor) -> Tensor:
        with keras.StatelessScope(self.bind(weights, statistics)):
            return self.model(ops.cast(images, "float32"), training=False)


class Trainee(keras.Model):
    """Takes a batch's images, and the step's settings, such as their warps. Gives logits."""

    def __init__(self, skeleton: Skeleton, penalised: bool) -> None:
        super().__init__(dtype="float32", autocast=False)
        self._skeleton, self._penalised = skeleton, penalised
        self.learnt = self._vector(skeleton.weights, trainable=True)
        self.statistics = self._vector(skeleton.statistics)
        self.means = [self._vector(skeleton.weights), self._vector(skeleton.statistics)]  # over an epoch
        self.built = True

    def _vector(self, parts: list[keras.Variable], trainable: bool = False) -> keras.Variable:
        size = sum(math.prod(part.shape) for part in parts)
        return self.add_weight(shape=(size,), initializer="zeros", trainable=trainable)

    def call(self, inputs: Nest, training: bool = False) -> Tensor:
        (images, settings), skeleton = inputs, self._skeleton
        values = skeleton.bind(self.learnt.value, self.statistics.value)
        if self._penalised:
            kernels = [value for variable, value in values if variable.trainable and variable.name == "kernel"]
            self.add_loss(sum(ops.sum(settings["l1"] * ops.abs(x) + settings["l2"] * x * x) for x in kernels))
        for number, layer in enumerate(skeleton.dropouts):
            seed = ops.cast(settings["seed"] + number, layer.seeds.state.dtype)
            values += [(layer.rate, settings["dropout"]), (layer.seeds.state, seed)]
        with keras.StatelessScope(values) as scope:
            logits = skeleton.model(warp(images, settings["warps"]), training=True)
        if skeleton.statistics:
            moved = ops.concatenate([scope.get_current_value(variable) for variable in skeleton.statistics])
            self.statistics.assign_add(ops.stop_gradient(moved - self.statistics) * settings["correction"])
        return logits

    def compute_output_spec(self, inputs: Nest, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor((inputs[0].shape[0], self._skeleton.model.output_shape[-1]))


def _parts(vector: Tensor, variables: list[keras.Variable]) -> list[Tensor]:
    return unpack(vector, [tuple(variable.shape) for variable in variables])
