"""Random search."""

import numpy as np

from hpsearch.history import History
from hpsearch.strategies.base import Proposal, Start, Strategy
from hpsearch.strategies.sampling import USED_UP, Untried, covering, uniform


class Random(Strategy):
    """Independent uniform draws, without repeats."""

    _draws: Untried | None = None

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        self._draws = self._draws or covering(history, uniform(history))
        config = self._draws.first(history)
        return USED_UP if config is None else Start(config)
