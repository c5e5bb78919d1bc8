"""Where a worker's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Activity = Literal["startup", "tracing", "data", "steps", "checkpoints", "idle"]


class Stopwatch:
    """Exclusive timing: each moment counts for the innermost open activity, or else for `idle`."""

    def __init__(self) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._activity: Activity = "idle"
        self._since = time.perf_counter()

    @contextmanager
    def timing(self, name: Activity) -> Iterator[None]:
        outer = self._activity
        self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def take(self) -> dict[str, float]:
        """Seconds by activity since the last call."""
        self._switch(self._activity)
        seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)

    def _switch(self, name: Activity) -> None:
        now = time.perf_counter()
        self._seconds[self._activity] += now - self._since
        self._activity, self._since = name, now


stopwatch = Stopwatch()
