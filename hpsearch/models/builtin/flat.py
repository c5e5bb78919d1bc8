"""A network's values as one vector. Checkpoints hold them so, and an optimiser updates them in one pass."""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from hpsearch.models.backends import Tensor, backend


def unpack(vector: Tensor, shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    parts = backend.split(vector, [math.prod(shape) for shape in shapes]) if shapes else []
    return [part if len(shape) == 1 else ops.reshape(part, shape) for part, shape in zip(parts, shapes, strict=True)]


def pack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.float32), *map(np.ravel, arrays)])


def learnt_by(model: keras.Model) -> tuple[list[keras.Variable], list[keras.Variable]]:
    """The variables that training changes: the weights, and the moving statistics of batch normalisation."""
    norms = [layer for layer in model._flatten_layers() if isinstance(layer, keras.layers.BatchNormalization)]
    moving = {id(variable) for norm in norms if norm.trainable for variable in norm.non_trainable_weights}
    return model.trainable_weights, [variable for variable in model.weights if id(variable) in moving]


def load(model: keras.Model, weights: np.ndarray, statistics: np.ndarray) -> keras.Model:
    for variables, vector in zip(learnt_by(model), (weights, statistics), strict=True):
        parts = np.split(vector, np.cumsum([math.prod(variable.shape) for variable in variables], dtype=int))
        for variable, part in zip(variables, parts[:-1], strict=True):
            variable.assign(part.reshape(variable.shape))
    return model
