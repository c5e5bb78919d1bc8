"""The scheduler that stops no trial early."""

import numpy as np

from hpsearch.history import History
from hpsearch.strategies.base import New, Scheduler


class Full(Scheduler):
    stops_early = False

    def schedule(self, history: History, can_start: bool, rng: np.random.Generator) -> New:
        return New()
