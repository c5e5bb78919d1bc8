"""Only the hand-picked trials."""

import numpy as np

from hpsearch.history import History
from hpsearch.space.values import Config
from hpsearch.strategies.base import Sampler, Stop

_ALL_RUN = Stop("every hand-picked trial has run", exhausted=True)


class Manual(Sampler):
    """The study runs hand-picked trials first under every strategy, so this sampler has nothing to add."""

    def sample(self, history: History, rng: np.random.Generator) -> Stop:
        return _ALL_RUN

    def exhausted(self, history: History) -> Stop:
        return _ALL_RUN

    def natural_budget(self, history: History, first: list[Config]) -> int:
        return len(first)
