"""Bayesian optimisation with a Gaussian process."""

import numpy as np

from hpsearch.history import History
from hpsearch.strategies.acquisition import Model, Proposer
from hpsearch.strategies.base import Proposal, Start, Strategy
from hpsearch.strategies.ledger import Ledger
from hpsearch.strategies.sampling import USED_UP, covering, sobol
from hpsearch.strategies.scoring import final_scores, scores_of

MODEL = Model(final_scores, length=0.5, trials=200, growth=1.1, rounds=2)
STARTS = 5  # results needed before the model is asked
REFINING = 0.25  # the share of proposals that may come as close to earlier trials as they like


class Bayes(Strategy):
    _ledger: Ledger | None = None

    def __init__(self, thrifty: bool = False) -> None:
        """If `thrifty`, it weighs gain against seconds under a time limit."""
        self._thrifty = thrifty

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        if self._ledger is None:
            self._ledger = Ledger(history, [history.epochs])
            self._spread = covering(history, sobol(history))
            self._proposer = Proposer(history, self._ledger, MODEL)
            if history.earlier:
                self._proposer.learn(scores_of(history.earlier))
        if (fallback := self._spread.first(history)) is None:
            return USED_UP
        config = self._proposer.favourites.first(history)
        if config is None and len(history.results) >= STARTS:
            standings = self._ledger.standings()
            price = self._proposer.prices(standings) if self._thrifty else None
            evidence = final_scores(standings, history.points)
            config = self._proposer.propose(evidence, rng, refine=rng.random() < REFINING, price=price)
        return Start(fallback if config is None else config)
