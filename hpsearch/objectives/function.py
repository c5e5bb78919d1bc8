"""A user's function as the objective: it returns one result, or yields one for each epoch."""

import inspect
import io
import random
import sys
import weakref
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import cloudpickle
import numpy as np

from hpsearch.errors import InputError
from hpsearch.objectives.forks import ending_forks, remember_script
from hpsearch.objectives.protocol import Objective, Resources, Result, Setup, Training
from hpsearch.study.metrics import ResultError, numbers_in
from hpsearch.util.usercode import Reference

_EXTRAS = ("seed", "checkpoint")
_STATE_EPOCHS = "epochs: the objective yields, so say how many epochs a full training has"

_pickled_by_value: weakref.WeakSet[type] = weakref.WeakSet()  # classes of a script, a notebook or a function


@dataclass
class Checkpoint:
    """Lets a generator be paused. Set `state` before each `yield`; it is pickled only when it is needed."""

    state: Any = None  # None at a trial's start; otherwise what was set before the pause
    epoch: int = 0  # how many epochs are already done


class FunctionObjective(Objective):
    """Calls `function(config)`, with `seed` and `checkpoint` too if it has parameters of those names."""

    def __init__(self, function: Callable[..., Any], epochs_stated: bool) -> None:
        loaded = function.load() if isinstance(function, Reference) else function
        if not callable(loaded):
            raise InputError(f"objective: expected a function, not {loaded!r:.80}")
        signature = inspect.signature(loaded)
        self._extras = [name for name in list(signature.parameters)[1:] if name in _EXTRAS]
        try:
            signature.bind({}, **dict.fromkeys(self._extras))
        except TypeError as error:
            raise InputError(
                f"objective: it must take a config, and at most `seed` and `checkpoint`: {error}"
            ) from None
        if inspect.isgeneratorfunction(loaded) and not epochs_stated:
            raise InputError(_STATE_EPOCHS)
        self._function, self._epochs_stated = function, epochs_stated
        self.pausable = "checkpoint" in self._extras

    def prepare(self, resources: Resources) -> None:
        if isinstance(self._function, Reference):
            self._function = self._function.load()  # before any checkpoint, which may hold classes of that file
        remember_script(self._function)

    def start(self, setup: Setup) -> Training:
        # Workers are reused, so without this a trial's draws would depend on the trials before it.
        random.seed(setup.seed)
        np.random.seed(setup.seed)
        checkpoint = Checkpoint()
        if setup.state:
            checkpoint, python_draws, numpy_draws = _unpickled(setup.state)
            random.setstate(python_draws)
            np.random.set_state(numpy_draws)
        return _FunctionTraining(self._results(setup, checkpoint), checkpoint, setup.epochs)

    def _results(self, setup: Setup, checkpoint: Checkpoint) -> Generator[Any, None, None]:
        extras = {"seed": setup.seed, "checkpoint": checkpoint}
        returned = self._function(setup.config, **{name: extras[name] for name in self._extras})
        if isinstance(returned, Iterator):
            if not self._epochs_stated:
                raise ResultError(_STATE_EPOCHS)
            yield from returned
        elif setup.epochs > 1:
            raise ResultError(f"epochs: the objective returns one result; to give {setup.epochs}, it must yield them")
        else:
            yield returned


class _FunctionTraining(Training):
    def __init__(self, results: Generator[Any, None, None], checkpoint: Checkpoint, epochs: int) -> None:
        self._results, self._checkpoint, self._epochs = results, checkpoint, epochs
        self._epoch = checkpoint.epoch

    def step(self) -> Result | None:
        with ending_forks():  # before a child's result is judged
            results = list(islice(self._results, 1))
        if not results:
            return None
        self._epoch += 1
        metrics = numbers_in(results[0])
        if self._epoch == self._epochs:
            self.close()  # its clean-up is part of this trial
        return metrics

    def save(self) -> bytes | None:
        if self._checkpoint.state is None:
            return None
        file = io.BytesIO()
        _Pickler(file).dump((Checkpoint(self._checkpoint.state, self._epoch), random.getstate(), np.random.get_state()))
        return file.getvalue()

    def close(self) -> None:
        self._results.close()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        reduced = super().reducer_override(item)
        if isinstance(item, type) and reduced is not NotImplemented:
            _pickled_by_value.add(item)
        return reduced


def _unpickled(state: bytes) -> Any:
    """Keeps the methods of the classes that this process defined.

    cloudpickle would replace them by those in the checkpoint, which see only copies of their global variables.
    """
    script = [item for item in vars(sys.modules["__main__"]).values() if issubclass(type(item), type)]
    classes = [*_pickled_by_value, *(item for item in script if item.__module__ == "__main__")]
    members = [(owner, name, member) for owner in classes for name, member in vars(owner).items()]
    try:
        return cloudpickle.loads(state)
    finally:
        for owner, name, member in members:
            if vars(owner).get(name) is not member:
                setattr(owner, name, member)
