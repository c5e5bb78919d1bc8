"""Random search."""

from hpsearch.history import History
from hpsearch.strategies.untried import InOrder, Untried, covering, uniform


class Random(InOrder):
    """Independent uniform draws, without repeats."""

    def order(self, history: History) -> Untried:
        return covering(history, uniform(history))
