"""Bayesian optimisation with two Gaussian processes: one that surveys the space, and one that refines an optimum."""

from functools import partial

import numpy as np

from hpsearch.history import History
from hpsearch.strategies.acquisition import Model, Proposer
from hpsearch.strategies.base import Proposal, Start, Strategy
from hpsearch.strategies.ledger import Ledger, Standings
from hpsearch.strategies.sampling import USED_UP, covering, sobol
from hpsearch.strategies.scoring import earlier_scores, final_scores
from hpsearch.strategies.surrogate import Prior

SURVEY = Model(final_scores, Prior(length=0.6, noise=0.03), gap=0.9, rounds=2)
REFINE = Model(partial(final_scores, offset=5), Prior(length=0.25, noise=2e-4), gap=0, rounds=5)
STARTS = 6  # results needed before a model is asked
LEAST_REFINING = 0.15  # of the proposals


class Bayes(Strategy):
    _ledger: Ledger | None = None

    def __init__(self, thrifty: bool = False) -> None:
        """If `thrifty`, it weighs gain against seconds under a time limit."""
        self._thrifty = thrifty

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        if self._ledger is None:
            self._ledger, earlier = Ledger(history, [history.epochs]), earlier_scores(history)
            self._spread = covering(history, sobol(history))
            self._survey, self._refine = (Proposer(history, self._ledger, model, earlier) for model in (SURVEY, REFINE))
        if (fallback := self._spread.first(history)) is None:
            return USED_UP
        config = self._survey.favourites.first(history)
        if config is None and len(history.results) >= STARTS:
            standings = self._ledger.standings()
            proposer = self._refine if rng.random() < self._refining_share(standings, rng) else self._survey
            config = proposer.propose(standings, rng, STARTS, self._thrifty)
        return Start(fallback if config is None else config)

    def _refining_share(self, standings: Standings, rng: np.random.Generator) -> float:
        """Earned by how often small steps have lately set a new best. Listed values leave nothing to refine."""
        if not self._survey.has_ranges:
            return 0
        steps, records = self._survey.small_steps(standings, rng)
        return max(3 * records / (steps + 1), LEAST_REFINING)
