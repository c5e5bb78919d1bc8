"""A user's function as the objective: it returns one result, or yields one for each epoch."""

import inspect
import random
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
            checkpoint, python_draws, numpy_draws = cloudpickle.loads(setup.state)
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
        return cloudpickle.dumps(
            (Checkpoint(self._checkpoint.state, self._epoch), random.getstate(), np.random.get_state())
        )

    def close(self) -> None:
        self._results.close()
