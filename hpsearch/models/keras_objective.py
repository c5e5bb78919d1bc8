"""Any Keras model as an objective. Keras is loaded on workers only."""

import hashlib
import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpsearch.errors import InputError
from hpsearch.images.data import ImageData, load_images
from hpsearch.models.loading import import_keras
from hpsearch.objectives.protocol import Objective, Resources, Setup, Training
from hpsearch.space.values import Config
from hpsearch.study.objective_specs import PythonOnImagesSpec
from hpsearch.util.usercode import Reference

if TYPE_CHECKING:
    from hpsearch.models.device import Device
    from hpsearch.models.keras_training import KerasTraining

ENDLESS = -1  # tf.data.INFINITE_CARDINALITY
DATA_SEED = 0  # the same for all trials, so that a function that splits at random always splits the same way


class KerasObjective(Objective):
    """Trains the compiled model that `build(config)` or `build(config, data)` returns.

    `data` is an image folder, a CSV of images or an .npz file; or `(train, val)` or `(train, val, test)`, each a pair
    of arrays `(x, y)`; or a function, of nothing or of the configuration, that returns such splits or batched
    `tf.data` datasets. For images, the `data` that `build` gets has `.shape` and `.classes`; else it is the splits.
    """

    makes_models = True

    def __init__(self, build: Callable[..., Any], data: Any, image_size: int | None = None) -> None:
        if not callable(build):
            raise InputError(f"build: expected a function that returns a compiled model, not a {type(build).__name__}")
        self.build, self.data = build, data
        if isinstance(data, str | os.PathLike):
            self.data = load_images(Path(data), image_size)
            self.spec = PythonOnImagesSpec(data=str(Path(data).expanduser().absolute()), image_size=self.data.size)
        elif image_size is not None:
            raise InputError("image_size: applies only when `data` is the path of some images")
        elif not isinstance(data, ImageData) and not callable(data):
            self.data = _checked_splits(data)
            if not all(isinstance(split, tuple) for split in self.data):
                raise InputError("data: a tf.data dataset cannot be sent to workers; give a function that makes it")

    @property
    def fingerprint(self) -> str | None:
        if not isinstance(self.data, tuple):
            return self.data.fingerprint if isinstance(self.data, ImageData) else None
        digest = hashlib.sha256()
        for array in _leaves(self.data):
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array.astype(str) if array.dtype == object else array).data)
        return digest.hexdigest()[:32]

    @property
    def folders(self) -> list[Path]:
        return [self.data.folder] if isinstance(self.data, ImageData) else []

    def prepare(self, resources: Resources) -> None:
        import_keras(resources.own_process)
        import keras

        from hpsearch.models.device import configure

        self.use(configure(resources))
        self.build, self.data = (it.load() if isinstance(it, Reference) else it for it in (self.build, self.data))
        self._policy = keras.config.dtype_policy()  # the user's file may have set it, and `clear_session` resets it

    def use(self, device: "Device") -> None:
        from hpsearch.models.keras_training import Shared

        self._shared = Shared(device)

    def start(self, setup: Setup) -> Training:
        with self._shared.memory_guard():
            if callable(self.data) or not self._shared.device.gpu:
                return self._start(setup)
            # On a GPU, compiling takes longer than many epochs, so a paused trial's model is kept.
            reuse, key = self._shared.reuse, (repr(setup.config), setup.seed, setup.metric)
            if setup.state is None:
                reuse.discard(key)
            training = reuse.get(key, lambda: self._start(replace(setup, state=None)))
            if setup.state:
                training.resume(setup.state)
            return training

    def deliver(self, config: Config, snapshot: bytes, folder: Path) -> dict[str, float]:
        from hpsearch.models.classifier import MODEL_FILE
        from hpsearch.models.delivery import deliver_classifier

        training = self._start(Setup(config, seed=0, epochs=1))
        training.load_snapshot(snapshot)
        if isinstance(self.data, ImageData):
            return deliver_classifier(training.model, self.data, folder)
        folder.mkdir(parents=True, exist_ok=True)
        training.model.save(folder / MODEL_FILE)
        return training.test_scores()

    def _start(self, setup: Setup) -> "KerasTraining":
        import keras

        from hpsearch.models.keras_training import KerasTraining

        keras.backend.clear_session()
        keras.config.set_dtype_policy(self._policy)
        keras.utils.set_random_seed(DATA_SEED)
        data = self._data_for(setup.config)
        keras.utils.set_random_seed(setup.seed % 2**31)
        model = self.build(*(dict(setup.config), data)[: 2 if _takes(self.build, 2) else 1])
        if not isinstance(model, keras.Model) or not model.compiled or model.optimizer is None:
            raise InputError("build: must return a Keras model on which `compile` has been called")
        return KerasTraining(model, data, setup, self._shared)

    def _data_for(self, config: Config) -> Any:
        if not callable(self.data):
            return self.data
        if _takes(self.data, 1):
            return _checked_splits(self.data(dict(config)))
        splits = _checked_splits(self.data())
        if all(isinstance(split, tuple) for split in splits):
            self.data = splits  # arrays are kept; a dataset remembers its shuffles, so each trial needs its own
        return splits


def _takes(function: Callable[..., Any], count: int) -> bool:
    """Whether it takes that many positional arguments. An optional one counts only if named `config` or `data`."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return sum(p.default is p.empty or p.name in ("config", "data") for p in parameters) >= count


def _checked_splits(splits: Any) -> tuple[Any, ...]:
    expected = "data: expected (train, val) or (train, val, test), each a pair (x, y) or a tf.data dataset"
    if not isinstance(splits, tuple | list) or len(splits) not in (2, 3):
        raise InputError(expected)
    checked = []
    for name, split in zip(("train", "val", "test"), splits, strict=False):
        if isinstance(split, tuple | list) and len(split) in (2, 3):  # the third holds sample weights
            split = _arrays(tuple(split))
            lengths = {len(array) for array in _leaves(split)}
            if len(lengths) != 1 or 0 in lengths:
                raise InputError(
                    f"data: the {name} arrays must be equally long and not empty, but have {sorted(lengths)} rows; "
                    "several inputs go in a tuple or a dict"
                )
        elif not hasattr(split, "element_spec"):
            raise InputError(expected)
        elif split.cardinality() == ENDLESS:
            raise InputError(f"data: the {name} dataset repeats without end; it must hold one epoch")
        checked.append(split)
    return tuple(checked)


def _arrays(nest: Any) -> Any:
    """The same tuples and dicts, with NumPy arrays for lists and tables."""
    if isinstance(nest, dict):
        return {name: _arrays(part) for name, part in nest.items()}
    if isinstance(nest, tuple):
        return tuple(_arrays(part) for part in nest)
    return np.atleast_1d(np.asarray(nest))


def _leaves(nest: Any) -> list[np.ndarray]:
    if isinstance(nest, np.ndarray):
        return [nest]
    return [array for part in (nest.values() if isinstance(nest, dict) else nest) for array in _leaves(part)]
