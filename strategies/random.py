"""Random search."""

import numpy as np

from hpsearch.history import History
from hpsearch.strategies.base import Proposal, Start, Stop, Strategy


class Random(Strategy):
    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        for point in rng.random((1000, len(history.space.free))):
            if not history.tried(config := history.space.decode(point)):
                return Start(config)
        return Stop("every configuration has been tried")
