"""Switches the process between the caller's settings and the trial's, around each epoch.

Between epochs the driver and `on_result` run. They must not see a trial's working folder, streams or signal handlers,
and must not advance its random generators.
"""

import random
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hpsearch.execution.process_state import ProcessSettings, ProcessState, apply_settings
from hpsearch.util.streams import STDERR, STDOUT, restoring


class TrialState:
    """The trial's side of the switch: its settings, global random generators and pending SIGALRM."""

    def __init__(self) -> None:
        self._settings: ProcessSettings = {}  # those that differ from the caller's
        self._generators = _generators()
        self._alarm = (0.0, 0.0)  # seconds left, and the interval

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The process is the trial's in the block, and afterwards the caller's again."""
        caller, callers_generators = ProcessState(), _generators()
        try:
            with restoring(STDOUT, STDERR), caller.keeping_imports():
                apply_settings(self._settings)
                _set_generators(*self._generators)
                if not caller.had_alarm:
                    signal.setitimer(signal.ITIMER_REAL, *self._alarm)
                yield
        finally:
            self._alarm = (0.0, 0.0) if caller.had_alarm else signal.getitimer(signal.ITIMER_REAL)
            self._generators = _generators()
            _set_generators(*callers_generators)
            self._settings = caller.restore()


def _generators() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state(legacy=False)


def _set_generators(pythons: Any, numpys: Any) -> None:
    random.setstate(pythons)
    np.random.set_state(numpys)
