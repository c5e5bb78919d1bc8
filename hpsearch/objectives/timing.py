"""Where a worker's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Phase = Literal["startup", "tracing", "data", "steps", "checkpoints", "idle"]


class Stopwatch:
    """Gives every moment to exactly one phase: the innermost open one, or else `idle`."""

    def __init__(self) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._phase: Phase = "idle"
        self._since = time.perf_counter()

    @contextmanager
    def phase(self, name: Phase) -> Iterator[None]:
        outer = self._phase
        self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def take(self) -> dict[str, float]:
        """Seconds by phase since the last call."""
        self._switch(self._phase)
        seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)

    def _switch(self, name: Phase) -> None:
        now = time.perf_counter()
        self._seconds[self._phase] += now - self._since
        self._phase, self._since = name, now


stopwatch = Stopwatch()
