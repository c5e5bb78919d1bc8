"""The interface between a worker and anything that trains. An `Objective` starts a `Training` for each trial."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpsearch.space.values import Config
from hpsearch.study.objective_specs import PythonOnImagesSpec, PythonSpec

Result = float | Mapping[str, Any]


@dataclass(frozen=True)
class Resources:
    """What one worker may use. On Ray, CUDA_VISIBLE_DEVICES already lists only its GPUs."""

    threads: int = 1
    gpus: float = 0
    own_process: bool = True  # False with `workers=0`: trials run in the caller's process, which outlives them


@dataclass(frozen=True)
class Setup:
    """What is needed to start a trial's training, or to resume it."""

    config: Config
    seed: int
    epochs: int  # of a full training, even if this job pauses sooner
    metric: str | None = None
    goal: str = "maximize"
    state: bytes | None = None  # the checkpoint to resume from, as `Training.save` returned it


class Training(ABC):
    """One trial while it is on a worker. A worker holds one at a time."""

    finished = False  # set by `step` when that epoch was the last one worth training

    @abstractmethod
    def step(self) -> Result | None:
        """Train one epoch and return its metrics, or None if the training had already ended."""

    def save(self) -> bytes | None:
        """A checkpoint: all that is needed to go on after the last epoch. None: it cannot be paused."""
        return None

    def snapshot(self) -> bytes | None:
        """The model after the last epoch, for `Objective.deliver`. None: there is no model to keep."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release whatever outlives the object, such as child processes."""


class Objective(ABC):
    """Pickled once for each worker, so it holds paths and settings, and loads the rest in `prepare`."""

    makes_models = False  # whether its trainings give snapshots
    pausable = True  # whether its trainings can be saved
    spec: PythonSpec | PythonOnImagesSpec = PythonSpec()  # what the study stores about this objective

    @property
    def fingerprint(self) -> str | None:
        """A hash of its data. A study does not resume if this has changed."""
        return None

    @property
    def folders(self) -> list[Path]:
        """Cached data to copy to other nodes. Paths inside them that the objective holds are rewritten there."""
        return []

    def prepare(self, resources: Resources) -> None:  # noqa: B027
        """Called once on each worker, before its first trial."""

    @abstractmethod
    def start(self, setup: Setup) -> Training: ...

    def deliver(self, config: Config, snapshot: bytes, folder: Path) -> dict[str, float]:
        """Write the winning model's files into `folder` and return its test scores. Called once, on a worker."""
        raise NotImplementedError
