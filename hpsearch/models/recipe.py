"""How a compiled Keras model trains on any back end: its own steps, many in one call, on data from a `Feed`."""

import gc
from collections.abc import Callable, Hashable, Iterable
from contextlib import nullcontext
from typing import Any, Generic, Protocol, TypeVar

import keras
import numpy as np
from keras import ops, tree

from hpsearch.models.backends import Nest, Step, backend
from hpsearch.models.device import Device
from hpsearch.models.feed import Feed
from hpsearch.objectives.timing import stopwatch

KEPT_MODELS = 16
KEPT_SHARE = 0.1  # of a worker's GPU memory, for the models of earlier trials
KEPT_CPU_BYTES = 2**28


class Loop:
    """Runs a step over an epoch's batches, and reads the model's metrics."""

    def __init__(self, model: keras.Model, step: Step, example: Nest, device: Device) -> None:
        """`example` is a batch as the model gets it; only its shapes and types count."""
        model._symbolic_build(data_batch=example)  # as `fit` does: a compiled step cannot make variables
        self._model, self._shapes = model, set[tuple[int, int]]()
        self._looped = backend.looped(step, variables_of(model), model.jit_compile, device.gpu)

    def __call__(self, feed: Feed, parts: Iterable[np.ndarray], settings: Nest = ()) -> dict[str, Any]:
        """Each part holds the rows of equally large batches. `settings` has a value for each step of a part."""
        self._model.reset_metrics()
        for batches in parts:
            for data, steps, count in feed.calls(batches):
                per_step = tree.map_structure(lambda values, steps=steps: backend.to_device(values[steps]), settings)
                shape = len(steps), batches.shape[1]
                with nullcontext() if shape in self._shapes else stopwatch.timing("tracing"):
                    self._looped(data, per_step, count)
                self._shapes.add(shape)
        results = tree.map_structure(ops.convert_to_numpy, self._model.get_metrics_result())
        return {name: value if np.ndim(value) else float(value) for name, value in results.items()}


def variables_of(model: keras.Model) -> list[keras.Variable]:
    every = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    return list({id(variable): variable for variable in every}.values())


class _HasModel(Protocol):
    model: keras.Model


Compiled = TypeVar("Compiled", bound=_HasModel)


class Reuse(Generic[Compiled]):
    """The latest trials' models with their compiled steps, for later trials of the same shape."""

    def __init__(self, device: Device) -> None:
        self._kept: dict[Hashable, tuple[Compiled, int]] = {}
        self._room = KEPT_SHARE * device.bytes if device.gpu else KEPT_CPU_BYTES

    def get(self, key: Hashable, make: Callable[[], Compiled]) -> Compiled:
        found = self._kept.pop(key, None)
        if self._is_full():
            while self._is_full():
                del self._kept[next(iter(self._kept))]
            gc.collect()  # a Keras model is full of cycles, and its memory is needed now
        if found is None:
            item = make()
            found = item, sum(4 * int(np.prod(variable.shape)) for variable in variables_of(item.model))
        self._kept[key] = found
        return found[0]

    def discard(self, key: Hashable) -> None:
        self._kept.pop(key, None)

    def clear(self) -> None:
        self._kept.clear()

    def _is_full(self) -> bool:
        return len(self._kept) >= KEPT_MODELS or sum(size for _, size in self._kept.values()) > self._room
