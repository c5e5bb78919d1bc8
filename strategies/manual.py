"""Only the hand-picked trials."""

import numpy as np

from hpsearch.history import History
from hpsearch.space.values import Config
from hpsearch.strategies.base import Proposal, Stop, Strategy


class Manual(Strategy):
    """The study runs hand-picked trials first under every strategy, so this one has nothing to add."""

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        return Stop("every hand-picked trial has run", exhausted=True)

    def natural_budget(self, history: History, first: list[Config]) -> int:
        return len(first)
