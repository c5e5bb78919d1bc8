"""One trial of a user's Keras model."""

import io
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import keras
import numpy as np

from hpsearch.errors import InputError
from hpsearch.images.balance import BALANCED_METRIC, balanced_accuracy, class_weights
from hpsearch.images.data import ImageData
from hpsearch.images.listing import SPLITS
from hpsearch.models.backends import NAME, Tensor
from hpsearch.models.classifier import Classifier, network_of, run
from hpsearch.models.device import Device, as_memory_error
from hpsearch.models.feed import Feed
from hpsearch.models.keras_passes import Split, as_taken, is_stock, passes_for
from hpsearch.models.recipe import Reuse
from hpsearch.objectives.protocol import Setup, Training
from hpsearch.study.options import whole_number

DEFAULT_BATCH_SIZE = 32  # as in Keras

Data = ImageData | tuple[Any, ...]


class Shared:
    """What the trials on a worker share: the data on the device, and paused trials' compiled models."""

    def __init__(self, device: Device) -> None:
        self.device, self.reuse = device, Reuse["KerasTraining"](device)
        self._data: Data | None = None
        self._splits: dict[str | None, list[Split]] = {}

    def splits(self, data: Data, weigh_for: str | None) -> list[Split]:
        """`weigh_for` is a metric, for which the training images get class weights."""
        if data is not self._data:
            self._data, self._splits = data, {}
        if weigh_for not in self._splits:
            splits: list[Any] = [*map(data.split, SPLITS)] if isinstance(data, ImageData) else [*data]
            if weigh_for:
                images, labels = splits[0]
                splits[0] = images, labels, class_weights(labels, weigh_for)[labels]
            self._splits[weigh_for] = [Feed(it, self.device) if isinstance(it, tuple) else it for it in splits]
        return self._splits[weigh_for]

    def memory_guard(self) -> AbstractContextManager[None]:
        return as_memory_error("try a smaller batch_size or model", self.reuse.clear)


class KerasTraining(Training):
    def __init__(self, model: keras.Model, data: Data, setup: Setup, shared: Shared) -> None:
        self.model, self._shared, self._seed, self._epoch = model, shared, setup.seed, 0
        batch_size = whole_number(setup.config.get("batch_size", DEFAULT_BATCH_SIZE), "batch_size")
        one_hot = len(data.classes) if isinstance(data, ImageData) and _wants_one_hot(model) else None
        self._balanced_images = data if isinstance(data, ImageData) and setup.metric == BALANCED_METRIC else None
        # A `train_step` of the user's own may not take sample weights.
        splits = shared.splits(data, setup.metric if self._balanced_images and is_stock(model, "train_step") else None)
        self._train, self._val, *self._test = splits
        if isinstance(data, ImageData):
            _check_fits(model, data)
        elif not model.built:
            model(_first_batch(self._val)[0])
        if NAME == "tensorflow":
            _avoid_strided_pointwise_kernels(model)
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        self._passes = passes_for(model, splits, batch_size, one_hot)
        if setup.state:
            self.resume(setup.state)
        if not isinstance(self._train, Feed):
            self._train = _after_epochs(self._train, self._epoch)

    def resume(self, state: bytes) -> None:
        self._epoch = _restore(self._variables(), state)

    def step(self) -> dict[str, float]:
        random = np.random.default_rng([self._seed, self._epoch])
        order = random.permutation(len(self._train)) if isinstance(self._train, Feed) else None
        if NAME == "torch":  # its dropout draws from the global generator, which a checkpoint does not hold
            keras.utils.set_random_seed(int(random.integers(2**31)))
        with self._shared.memory_guard():
            scores = self._passes.train(self._train, order) | self._scores(self._val, "val")
            if self._balanced_images and BALANCED_METRIC not in scores:  # the model may measure it itself
                scores[BALANCED_METRIC] = self._balanced_accuracy(self._balanced_images)
        self._epoch += 1
        return scores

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

    def _scores(self, split: Split, prefix: str) -> dict[str, float]:
        return {f"{prefix}_{name}": value for name, value in self._passes.evaluate(split).items()}

    def _balanced_accuracy(self, data: ImageData) -> float:
        """It costs a second pass, since evaluation keeps no outputs."""
        images, labels = data.split("val")
        outputs = run(network_of(self.model), images)
        if not np.isfinite(outputs).all():
            return math.nan
        return balanced_accuracy(Classifier.of(data, outputs).probabilities(outputs).argmax(axis=1) == labels, labels)


def _first_batch(split: Split) -> Any:
    if isinstance(split, Feed):
        return as_taken(split.on_host(slice(2)))
    return next(iter(split) if NAME == "tensorflow" else split.as_numpy_iterator())


def _after_epochs(dataset: Any, epochs: int) -> Any:
    """The tf.data dataset with the shuffle that it would have after so many epochs, for a resumed trial.

    A dataset reshuffles for each new iterator. Wrapping it in `flat_map` keeps the extra iterators that `fit` makes
    from advancing the shuffle.
    """
    for _ in range(epochs):
        iter(dataset)
    return dataset.range(1).flat_map(lambda _: dataset).with_options(dataset.options())


def _wants_one_hot(model: keras.Model) -> bool:
    name = str(getattr(model.loss, "__name__", getattr(model.loss, "name", model.loss))).lower()
    return "categorical" in name and "sparse" not in name


def _check_fits(model: keras.Model, data: ImageData) -> None:
    pixels = np.zeros((1, *data.shape), np.float32)
    try:
        # On JAX only the shapes are worked out, since each op of an eager call would be compiled.
        outputs = model(keras.Input(data.shape, 1) if model.built and NAME == "jax" else pixels, training=False)
    except ValueError as error:
        raise InputError(f"build: the model does not take images of shape {data.shape}; use data.shape") from error
    shape, classes = tuple(getattr(outputs, "shape", ()))[1:], len(data.classes)
    if shape != (classes,) and (shape, classes) != ((1,), 2):
        raise InputError(f"build: the model's output has shape {shape} for {classes} classes; use len(data.classes)")


def _avoid_strided_pointwise_kernels(model: keras.Model) -> None:
    """oneDNN corrupts memory in the gradient of a strided 1×1 convolution of under 16 channels: a narrow ResNet's
    shortcut (https://github.com/uxlfoundation/oneDNN/issues/6035). Skipping pixels first computes the same.
    """

    def convolve(strides: tuple[int, int], x: Tensor, kernel: Tensor) -> Tensor:
        return keras.ops.conv(x[:, :: strides[0], :: strides[1]], kernel, data_format="channels_last")

    for layer in model._flatten_layers():
        plain = type(layer) is keras.layers.Conv2D and layer.built and layer.data_format == "channels_last"
        if plain and layer.kernel_size == (1, 1) and max(layer.strides) > 1 and layer.kernel.shape[2] < 16:
            layer.convolution_op = partial(convolve, layer.strides)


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
