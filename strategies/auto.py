"""The default strategy."""

import numpy as np

from hpsearch.history import History
from hpsearch.strategies.asha import Asha
from hpsearch.strategies.base import Start
from hpsearch.strategies.bayes import Bayes
from hpsearch.values import Config


class Auto(Asha):
    def __init__(self) -> None:
        self._bayes = Bayes()

    def _new(self, history: History, rng: np.random.Generator) -> Config | None:
        if history.epochs > 1 and len(history.trials) % 2:
            return super()._new(history, rng)
        proposal = self._bayes.propose(history, rng)
        return proposal.config if isinstance(proposal, Start) else None
