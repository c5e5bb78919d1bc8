"""Quasi-random search."""

from hpsearch.history import History
from hpsearch.strategies.untried import InOrder, Untried, covering, sobol


class Sobol(InOrder):
    """A scrambled Sobol sequence, which spreads any number of trials evenly, without repeats."""

    def order(self, history: History) -> Untried:
        return covering(history, sobol(history))
