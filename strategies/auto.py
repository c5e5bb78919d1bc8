"""Successive halving whose rungs follow the learning curves, with new trials chosen by a Gaussian process."""

import numpy as np

from hpsearch.domains import Floats
from hpsearch.history import History
from hpsearch.strategies import scoring
from hpsearch.strategies.acquisition import Model, Proposer
from hpsearch.strategies.asha import Asha
from hpsearch.strategies.base import Proposal
from hpsearch.strategies.bayes import Bayes
from hpsearch.strategies.ledger import Ledger, Standings
from hpsearch.values import Config

MODEL = Model(scoring.early_scores, length=0.35, trials=80, growth=1.3, rounds=1)
STARTS = 8  # results needed before the model is asked, or any trial promoted
SHARES = (0.45, 0.11)  # promoted from a rung that shows none of the progress, and from one that shows all
UNGUIDED = 0.15  # the share of new trials that ignore the model, in case early epochs have misled it


class Auto(Asha):
    def __init__(self) -> None:
        self._bayes = Bayes(thrifty=True)

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        return self._bayes.propose(history, rng) if history.epochs == 1 else super().propose(history, rng)

    def _prepare(self, history: History) -> Ledger:
        super()._prepare(history)
        ledger = Ledger(history, scoring.marks(history.epochs))
        self._proposer = Proposer(history, ledger, MODEL)
        if history.earlier:
            self._proposer.learn(scoring.scores_of(history.earlier))
        return ledger

    def _ladder(self, history: History, standings: Standings) -> tuple[list[int], Floats]:
        ladder = scoring.ladder(standings)
        rungs = np.array(ladder.rungs)
        counts = (~np.isnan(standings.at(ladder.rungs))).sum(axis=0)
        shares = SHARES[0] + (SHARES[1] - SHARES[0]) * ladder.progress
        # In a crowded rung, an ever smaller share has a chance to win.
        places = np.maximum(0.5 + shares * counts * np.maximum(counts / STARTS, 1) ** -0.3, 1)
        # A long training waits until it is a fair part of the search: the longer, the more one epoch tells.
        affordable = history.spent + rungs[:-1] >= 1.25 * (1 + ladder.first_epoch**2) * rungs[1:]
        return ladder.rungs, places[:-1] * affordable * (len(history.results) >= STARTS and counts[0] >= STARTS / 2)

    def _new(self, history: History, standings: Standings, rng: np.random.Generator) -> Config | None:
        config = self._proposer.favourites.first(history)
        if config is None and rng.random() >= UNGUIDED:
            evidence = scoring.early_scores(standings, history.points)
            if len(evidence) >= STARTS:
                config = self._proposer.propose(evidence, rng, price=self._proposer.prices(standings))
        return self._spread.first(history) if config is None else config
