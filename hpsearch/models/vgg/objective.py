"""The built-in objective: a VGG trained on a set of images. TensorFlow is loaded on workers only."""

import dataclasses
import io
import os
import platform
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpsearch.images.data import ImageData
from hpsearch.models.vgg.parameters import DEFAULTS
from hpsearch.objectives.protocol import Objective, Resources, Setup, Training
from hpsearch.space.values import Config
from hpsearch.util.importing import import_for_good

if TYPE_CHECKING:
    import keras

    from hpsearch.models.vgg.network import Network


class VggObjective(Objective):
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
        if resources.own_process:
            import_for_good("keras", without=("scipy", "sklearn"))  # needed only for audio and estimator wrappers
        from hpsearch.models.device import configure
        from hpsearch.models.vgg.training import Feed

        self.device = configure(resources)
        self._feed = Feed(self.data.split("train"), self.data.split("val"), self.device)

    def start(self, setup: Setup) -> Training:
        from hpsearch.models.vgg.training import VggTraining

        setup = dataclasses.replace(setup, config=DEFAULTS | setup.config)
        return VggTraining(setup, self._network(setup.config), self._feed, self.device)

    def deliver(self, config: Config, snapshot: bytes, folder: Path) -> dict[str, float]:
        from hpsearch.models.delivery import deliver_classifier

        return deliver_classifier(self.model(config, snapshot), self.data, folder)

    def model(self, config: Config, snapshot: bytes) -> "keras.Model":
        config = DEFAULTS | config
        return self._network(config).model(config, **np.load(io.BytesIO(snapshot)))

    def _network(self, config: Config) -> "Network":
        from hpsearch.models.vgg.network import Network

        return Network.of(config, self.data.size, self.data.channels, len(self.data.classes))
