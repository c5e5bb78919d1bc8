"""A user's Keras model's passes over its data: by the recipe where that computes the same, or else by `fit`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import keras
import numpy as np
from keras import ops, tree

from hpsearch.models.backends import Nest, backend
from hpsearch.models.feed import Feed
from hpsearch.models.recipe import Loop
from hpsearch.objectives.timing import stopwatch

Split = Any  # a Feed, or a batched tf.data dataset
Scores = dict[str, Any]

# The recipe skips these methods, or what they return, so a model must have Keras's own.
_STOCK = "fit", "evaluate", "make_train_function", "make_test_function", "train_step", "test_step", "compute_metrics"


class Passes(Protocol):
    def train(self, split: Split, order: np.ndarray | None) -> Scores:
        """One epoch. `order` is that of a Feed's rows."""

    def evaluate(self, split: Split) -> Scores: ...


def passes_for(model: keras.Model, splits: list[Split], batch_size: int, one_hot: int | None) -> Passes:
    """`one_hot` is the number of classes, if the loss wants its labels so."""
    stock = all(is_stock(model, method) for method in _STOCK)
    numeric = all(isinstance(split, Feed) and split.numeric for split in splits)
    kind = _ByRecipe if stock and numeric and not model.run_eagerly and backend.can_loop(model) else _ByFit
    return kind(model, batch_size, partial(as_taken, one_hot=one_hot))


def is_stock(model: keras.Model, method: str) -> bool:
    return getattr(getattr(model, method), "__func__", None) is getattr(keras.Model, method)


def as_taken(batch: Nest, one_hot: int | None = None) -> Nest:
    """Bytes are pixels, and become floats only now, so that they travel small."""

    def cast(part: Any) -> Any:
        if isinstance(part, np.ndarray) and part.dtype.kind in "OSU":  # Keras takes text only as a tensor
            return backend.to_device(part)
        return ops.cast(part, keras.config.floatx()) if "uint8" in str(part.dtype) else part

    x, y, *weights = tree.map_structure(cast, batch)
    return x, ops.one_hot(y, one_hot) if one_hot else y, *weights


class _ByRecipe:
    def __init__(self, model: keras.Model, batch_size: int, prepare: Callable[[Nest], Nest]) -> None:
        self._model, self._batch_size, self._prepare = model, batch_size, prepare
        self._loops: dict[object, Loop] = {}

    def train(self, split: Feed, order: np.ndarray | None) -> Scores:
        assert order is not None
        scores = self._run(backend.train_step, split, order)
        self._model.optimizer.finalize_variable_values(self._model.trainable_weights)  # as `fit` ends
        return scores

    def evaluate(self, split: Feed) -> Scores:
        return self._run(backend.test_step, split, np.arange(len(split)))

    def _run(self, step: Callable[[keras.Model, Nest], object], feed: Feed, rows: np.ndarray) -> Scores:
        model, size = self._model, self._batch_size
        if (step, feed) not in self._loops:
            with stopwatch.timing("tracing"):
                example = self._prepare(feed.on_host(slice(size)))
                loop = Loop(model, lambda batch, _: step(model, self._prepare(batch)), example, feed.device)
                self._loops[step, feed] = loop
        whole, short = np.split(rows, [len(rows) // size * size])
        return self._loops[step, feed](feed, [part for part in (whole.reshape(-1, size), short[None]) if part.size])


class _ByFit:
    def __init__(self, model: keras.Model, batch_size: int, prepare: Callable[[Nest], Nest]) -> None:
        self._model, self._batches = model, partial(_Batches, size=batch_size, prepare=prepare)
        _time_first_calls(model)

    def train(self, split: Split, order: np.ndarray | None) -> Scores:
        data = split if order is None else self._batches(split, order)
        history = self._model.fit(data, shuffle=False, verbose=0).history
        if self._model.optimizer.use_ema:  # `fit` ends with weights that share the averages' memory, which JAX frees
            self._model.set_weights(self._model.get_weights())
        return {name: values[-1] for name, values in history.items()}

    def evaluate(self, split: Split) -> Scores:
        data = self._batches(split, np.arange(len(split))) if isinstance(split, Feed) else split
        return self._model.evaluate(data, verbose=0, return_dict=True)


class _Batches(keras.utils.PyDataset):
    """Read one at a time, where `fit` would copy whole arrays in every epoch."""

    def __init__(self, feed: Feed, rows: np.ndarray, size: int, prepare: Callable[[Nest], Nest]) -> None:
        super().__init__()
        self._feed, self._rows, self._size, self._prepare = feed, rows, size, prepare

    def __len__(self) -> int:
        return math.ceil(len(self._rows) / self._size)

    def __getitem__(self, number: int) -> Nest:
        return self._prepare(self._feed.on_host(self._rows[number * self._size :][: self._size]))


def _time_first_calls(model: keras.Model) -> None:
    """Count the first call of the training and test steps as tracing, which Keras does then."""

    def first_call(name: str, step: Callable[..., Any], *arguments: Any) -> Any:
        setattr(model, name, step)
        with stopwatch.timing("tracing"):
            return step(*arguments)

    model.make_train_function()
    model.make_test_function()
    for name in ("train_function", "test_function"):
        setattr(model, name, partial(first_call, name, getattr(model, name)))
