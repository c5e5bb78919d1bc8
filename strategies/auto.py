"""Successive halving whose rungs follow the learning curves, with new trials chosen by a Gaussian process."""

from typing import Any

import numpy as np

from hpsearch.history import History
from hpsearch.strategies import scoring
from hpsearch.strategies.acquisition import Model, Proposer
from hpsearch.strategies.asha import Asha, Claim, Mask, best_waiting, reached
from hpsearch.strategies.base import Proposal
from hpsearch.strategies.bayes import Bayes
from hpsearch.strategies.ledger import Ledger, Standings
from hpsearch.values import Config

MODEL = Model(scoring.early_scores, length=0.35, noise=0.03, gap=0.75, rounds=1, trials=80, growth=1.3)
STARTS = 8  # results needed before the model is asked, or any trial promoted
SHARES = (0.45, 0.11)  # promoted from a rung that shows none of the progress, and from one that shows all
UNGUIDED = 6  # one new trial in this many ignores the model, in case early epochs have misled it


class Auto(Asha):
    thrifty = True  # under a time limit, gain is weighed against seconds

    def __init__(self) -> None:
        self._bayes = Bayes(self.thrifty)

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        return self._bayes.propose(history, rng) if history.epochs == 1 else super().propose(history, rng)

    def _prepare(self, history: History) -> Ledger:
        super()._prepare(history)
        ledger = Ledger(history, scoring.marks(history.epochs))
        self._proposer = Proposer(history, ledger, MODEL, scoring.earlier_scores(history))
        return ledger

    def _claims(self, history: History, standings: Standings, paused: Mask) -> tuple[int, list[Claim]]:
        ladder = scoring.ladder(standings)
        rungs, losses = ladder.rungs, standings.at(ladder.rungs)
        counts = reached(losses)
        shares = SHARES[0] + (SHARES[1] - SHARES[0]) * ladder.progress
        # In a crowded rung, an ever smaller share has a chance to win.
        places = np.maximum(0.5 + shares * counts * np.maximum(counts / STARTS, 1) ** -0.3, 1)
        # A long training waits until it is a fair part of the search: the longer, the more one epoch tells.
        allowed = history.spent + np.array(rungs[:-1]) >= 1.25 * (1 + ladder.first_epoch**2) * np.array(rungs[1:])
        allowed &= len(history.results) >= STARTS and counts[0] >= STARTS / 2
        claims = best_waiting(losses, paused, rungs, places[:-1] * allowed)

        # Unguided trials also race among themselves, or a crowd of fast starters would hide every slow one.
        others = np.where(_unguided(np.arange(len(losses)))[:, None], losses, np.nan)
        return rungs[0], claims + best_waiting(others, paused, rungs[:2], SHARES[0] * reached(others) * allowed[0])

    def _new(self, history: History, standings: Standings, rng: np.random.Generator) -> Config | None:
        config = self._proposer.favourites.first(history)
        if config is None and not _unguided(len(history.trials)):
            config = self._proposer.propose(standings, rng, STARTS, self.thrifty)
        return self._spread.first(history) if config is None else config


def _unguided(numbers: Any) -> Any:
    return (numbers < STARTS) | (numbers % UNGUIDED == 0)
