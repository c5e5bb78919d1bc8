"""The built-in objective: a network trained on a set of images. Keras is loaded on workers only."""

import dataclasses
import io
import os
import platform
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpsearch.images.data import ImageData
from hpsearch.models.builtin.parameters import DEFAULTS
from hpsearch.models.loading import import_keras
from hpsearch.objectives.protocol import Objective, Resources, Setup, Training
from hpsearch.space.values import Config

if TYPE_CHECKING:
    import keras

    from hpsearch.models.device import Device
    from hpsearch.models.vgg.network import Network


class BuiltinObjective(Objective):
    makes_models = True

    def __init__(self, data: ImageData) -> None:
        self.data = data

    @property
    def folders(self) -> list[Path]:
        return [self.data.folder]

    @property
    def fingerprint(self) -> str:
        return self.data.fingerprint

    def prepare(self, resources: Resources) -> None:
        if platform.machine() == "x86_64":
            # TensorFlow leaves oneDNN off on processors with only AVX2, where it still halves a step's time.
            os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
        # Keras needs these only for estimator wrappers and audio. JAX, which may be the back end, needs SciPy.
        import_keras(resources.own_process, without=("sklearn",) if find_spec("jax") else ("sklearn", "scipy"))
        from hpsearch.models.device import configure

        self.use(configure(resources))

    def use(self, device: "Device", hand_tuned: bool = True) -> None:
        """`hand_tuned=False` makes a CPU train as a GPU does."""
        from hpsearch.models.backends import NAME
        from hpsearch.models.builtin import recipe_training

        splits = self.data.split("train"), self.data.split("val")
        self._shared, self._hand_tuned = recipe_training.Shared(*splits, device), None
        if hand_tuned and NAME == "tensorflow" and not device.gpu:
            from hpsearch.models.vgg import training

            self._hand_tuned = training.Shared(*splits)

    def start(self, setup: Setup) -> Training:
        from hpsearch.models.builtin.recipe_training import RecipeTraining

        setup = dataclasses.replace(setup, config=DEFAULTS | setup.config)
        network = self._network(setup.config)
        if self._hand_tuned:
            from hpsearch.models.vgg.training import HandTunedTraining

            return HandTunedTraining(setup, network, self._hand_tuned)
        return RecipeTraining(setup, network, self._shared)

    def deliver(self, config: Config, snapshot: bytes, folder: Path) -> dict[str, float]:
        from hpsearch.models.delivery import deliver_classifier

        return deliver_classifier(self.model(config, snapshot), self.data, folder)

    def model(self, config: Config, snapshot: bytes) -> "keras.Model":
        config = DEFAULTS | config
        return self._network(config).model(config, **np.load(io.BytesIO(snapshot)))

    def _network(self, config: Config) -> "Network":
        from hpsearch.models.vgg.network import Network

        return Network.of(config, self.data.size, self.data.channels, len(self.data.classes))
