"""One trial of a user's Keras model, an epoch of `fit` at a time."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hpsearch.errors import InputError
from hpsearch.images.balance import BALANCED_METRIC, balanced_accuracy, class_weights
from hpsearch.images.data import ImageData
from hpsearch.images.listing import SPLITS
from hpsearch.models.classifier import Classifier, run
from hpsearch.objectives.protocol import Setup, Training
from hpsearch.objectives.timing import stopwatch
from hpsearch.study.options import whole_number

DEFAULT_BATCH_SIZE = 32  # as in Keras


class KerasTraining(Training):
    def __init__(self, model: keras.Model, data: ImageData | tuple[Any, ...], setup: Setup) -> None:
        self.model, self._seed, self._epoch = model, setup.seed, 0
        self._batch_size = whole_number(setup.config.get("batch_size", DEFAULT_BATCH_SIZE), "batch_size")
        self._one_hot = len(data.classes) if isinstance(data, ImageData) and _wants_one_hot(model) else None
        self._balanced_images = data if isinstance(data, ImageData) and setup.metric == BALANCED_METRIC else None
        splits: Sequence[Any] = [data.split(name) for name in SPLITS] if isinstance(data, ImageData) else data
        # A `train_step` of the user's own may not take sample weights.
        if self._balanced_images and type(model).train_step is keras.Model.train_step:
            images, labels = splits[0]
            splits = [(images, labels, class_weights(labels, setup.metric)[labels]), *splits[1:]]
        self._train, self._val, *self._test = (
            self._batches(split, shuffled=number == 0) if isinstance(split, tuple) else split
            for number, split in enumerate(splits)
        )
        if isinstance(data, ImageData):
            _check_fits(model, data)
        elif not model.built:
            model(next(iter(self._val))[0])
        _avoid_strided_pointwise_kernels(model)
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        _time_first_calls(model)
        if setup.state:
            self._epoch = _restore(self._variables(), setup.state)
        if isinstance(splits[0], tf.data.Dataset):
            self._train = _after_epochs(splits[0], self._epoch)

    def step(self) -> dict[str, float]:
        epoch = self._epoch
        with stopwatch.timing("steps"):
            history = self.model.fit(self._train, initial_epoch=epoch, epochs=epoch + 1, shuffle=False, verbose=0)
            validation = self._scores(self._val, "val")
            if self._balanced_images and BALANCED_METRIC not in validation:  # the model may measure it itself
                validation[BALANCED_METRIC] = self._balanced_accuracy(self._balanced_images)
        self._epoch += 1
        return {name: values[-1] for name, values in history.history.items()} | validation

    def save(self) -> bytes:
        return _serialised(self._variables(), self._epoch)

    def snapshot(self) -> bytes:
        return _serialised(self.model.weights, self._epoch)

    def load_snapshot(self, snapshot: bytes) -> None:
        _restore(self.model.weights, snapshot)

    def test_scores(self) -> dict[str, float]:
        scores = self._scores(self._test[0], "test") if self._test else {}
        return {name: float(value) for name, value in scores.items() if np.ndim(value) == 0}

    def _variables(self) -> list[keras.Variable]:
        """Unlike a model's weights, its variables include the random state of dropout and augmentation."""
        return [*self.model.variables, *self.model.optimizer.variables]

    def _scores(self, batches: tf.data.Dataset, prefix: str) -> dict[str, float]:
        scores = self.model.evaluate(batches, verbose=0, return_dict=True)
        return {f"{prefix}_{name}": value for name, value in scores.items()}

    def _balanced_accuracy(self, data: ImageData) -> float:
        """It costs a second pass, since `evaluate` keeps no outputs."""
        images, labels = data.split("val")
        outputs = run(partial(self.model, training=False), images)
        if not np.isfinite(outputs).all():
            return math.nan
        return balanced_accuracy(Classifier.of(data, outputs).probabilities(outputs).argmax(axis=1) == labels, labels)

    def _batches(self, arrays: tuple[Any, ...], shuffled: bool) -> tf.data.Dataset:
        """Reads a batch at a time, where `fit` would copy whole arrays in every epoch."""
        count = len(tf.nest.flatten(arrays)[0])

        def batch(rows: np.ndarray) -> tuple[Any, ...]:
            x, y, *weights = tf.nest.map_structure(lambda array: _single_precision(array[rows]), arrays)
            if self._one_hot:
                y = keras.utils.to_categorical(y, self._one_hot).astype(np.float32)
            return x, y, *weights

        def epoch() -> Iterator[tuple[Any, ...]]:
            random = np.random.default_rng([self._seed, self._epoch])
            order = random.permutation(count) if shuffled else np.arange(count)
            return (batch(order[start : start + self._batch_size]) for start in range(0, count, self._batch_size))

        first = tf.nest.map_structure(tf.constant, batch(np.arange(1)))
        signature = tf.nest.map_structure(lambda part: tf.TensorSpec((None, *part.shape[1:]), part.dtype), first)
        batches = tf.data.Dataset.from_generator(epoch, output_signature=signature)
        return batches.apply(tf.data.experimental.assert_cardinality(math.ceil(count / self._batch_size)))


def _after_epochs(dataset: tf.data.Dataset, epochs: int) -> tf.data.Dataset:
    """The dataset with the shuffle that it would have after so many epochs, for a resumed trial.

    A dataset reshuffles for each new iterator. Wrapping it in `flat_map` keeps the extra iterators that `fit` makes
    from advancing the shuffle.
    """
    for _ in range(epochs):
        iter(dataset)
    return tf.data.Dataset.range(1).flat_map(lambda _: dataset).with_options(dataset.options())


def _single_precision(array: np.ndarray) -> np.ndarray:
    """Cast floats to `floatx`, as Keras does; and uint8 too, since it holds pixels."""
    return array.astype(keras.config.floatx()) if array.dtype.kind == "f" or array.dtype == np.uint8 else array


def _wants_one_hot(model: keras.Model) -> bool:
    name = str(getattr(model.loss, "__name__", getattr(model.loss, "name", model.loss))).lower()
    return "categorical" in name and "sparse" not in name


def _check_fits(model: keras.Model, data: ImageData) -> None:
    try:
        outputs = model(np.zeros((1, *data.shape), np.float32), training=False)
    except ValueError as error:
        raise InputError(f"build: the model does not take images of shape {data.shape}; use data.shape") from error
    shape, classes = tuple(getattr(outputs, "shape", ()))[1:], len(data.classes)
    if shape != (classes,) and (shape, classes) != ((1,), 2):
        raise InputError(f"build: the model's output has shape {shape} for {classes} classes; use len(data.classes)")


def _avoid_strided_pointwise_kernels(model: keras.Model) -> None:
    """oneDNN corrupts memory in the gradient of a strided 1×1 convolution of under 16 channels: a narrow ResNet's
    shortcut (https://github.com/uxlfoundation/oneDNN/issues/6035). Skipping pixels first computes the same.
    """

    def convolve(strides: tuple[int, int], x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return keras.ops.conv(x[:, :: strides[0], :: strides[1]], kernel, data_format="channels_last")

    for layer in model._flatten_layers():
        plain = type(layer) is keras.layers.Conv2D and layer.built and layer.data_format == "channels_last"
        if plain and layer.kernel_size == (1, 1) and max(layer.strides) > 1 and layer.kernel.shape[2] < 16:
            layer.convolution_op = partial(convolve, layer.strides)


def _time_first_calls(model: keras.Model) -> None:
    """Count the first call of the training and test steps as tracing, which Keras does then."""

    def first_call(name: str, step: Callable[[Any], Any], batches: Any) -> Any:
        setattr(model, name, step)
        with stopwatch.timing("tracing"):
            return step(batches)

    model.make_train_function()
    model.make_test_function()
    for name in ("train_function", "test_function"):
        setattr(model, name, partial(first_call, name, getattr(model, name)))


def _serialised(variables: Sequence[keras.Variable], epoch: int) -> bytes:
    file = io.BytesIO()
    np.savez(file, *(variable.numpy() for variable in variables), epoch=epoch)
    return file.getvalue()


def _restore(variables: Sequence[keras.Variable], stored: bytes) -> int:
    """Returns the epoch after which they were stored."""
    with np.load(io.BytesIO(stored)) as arrays:
        if len(arrays) - 1 != len(variables):
            raise InputError("build: gave a different model for the same configuration")
        for number, variable in enumerate(variables):
            variable.assign(arrays[f"arr_{number}"].view(variable.dtype))  # .npz loads bfloat16 as raw bytes
        return int(arrays["epoch"])
