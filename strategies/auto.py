"""Successive halving whose shares follow the learning curves, with new trials chosen by a Gaussian process."""

import math

import numpy as np

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.space.values import Config
from hpsearch.strategies import scoring
from hpsearch.strategies.acquisition import Model, Proposer
from hpsearch.strategies.asha import Asha, Claim, best_waiting, reached
from hpsearch.strategies.base import Proposal
from hpsearch.strategies.bayes import Bayes
from hpsearch.strategies.ladder import UNGUIDED, Ladder, caution, is_unguided, rungs, starts
from hpsearch.strategies.ledger import Ledger, Mask, Standings
from hpsearch.strategies.surrogate import Prior

# Early epochs are a rough guide, so the model only looks near good trials, and keeps new ones well apart.
PRIOR = Prior(length=0.2, noise=0.015, trend=0.08, mean=1.2, leeway=0.8)
MODEL = Model(scoring.early_scores, PRIOR, gap=0.83, rounds=1, step=0.4, trials=80, growth=1.3)
BROAD = 0.7  # the share that goes on where selecting is not to be trusted, or new trials have little left to find


class Auto(Asha):
    thrifty = True  # under a time limit, gain is weighed against seconds

    def __init__(self) -> None:
        self._bayes = Bayes(self.thrifty)

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        return self._bayes.propose(history, rng) if history.epochs == 1 else super().propose(history, rng)

    def _rungs(self, epochs: int) -> list[int]:
        return rungs(epochs)

    def _prepare(self, history: History) -> Ledger:
        ledger = super()._prepare(history)
        self._proposer = Proposer(history, ledger, MODEL, scoring.earlier_scores(history))
        domains = [parameter.domain for parameter in history.space.free]
        self._log_cells = sum(math.log(min(domain.size, 4) if domain.ordered else domain.size) for domain in domains)
        return ledger

    def _claims(self, history: History, standings: Standings, paused: Mask) -> list[Claim]:
        ladder, epochs = Ladder(standings), standings.rungs
        places = np.maximum(self._shares(ladder, len(paused)) * reached(ladder.losses)[:-1], 1)
        # A long training waits until it is a fair part of the search: the longer, the more one epoch tells.
        due = caution(history.epochs) * (1.5 + 1.75 * ladder.progress[0] ** 2) * np.sqrt(epochs[1:] * history.epochs)
        started = len(history.results) >= starts(history.epochs)
        allowed = started & (history.spent + epochs[:-1] >= due)
        ranked = np.where(np.append(ladder.void, False) & np.isfinite(ladder.losses), 0, ladder.forecasts)
        claims = best_waiting(ranked, paused, epochs.tolist(), places * allowed)

        # Unguided trials also race among themselves, or a crowd of fast starters would hide every slow one.
        others = np.where(ladder.unguided[:, None], ladder.losses, np.nan)
        return claims + best_waiting(others, paused, epochs[:2].tolist(), BROAD * reached(others) * started)

    def _shares(self, ladder: Ladder, trials: int) -> Floats:
        """A rung promotes fewer the more it shows, the later it lies, and the better it has foretold the next."""
        progress = ladder.progress[:-1]
        shares = 3**-progress * 4 ** -np.minimum(ladder.agreement, progress) / np.cbrt(ladder.rungs[:-1])
        # Once the space is covered, another trial is a near-copy, and the epochs are better spent on going on.
        crowding = math.exp(math.log(trials + 1) - self._log_cells)
        return np.where(ladder.void, 1, np.clip(shares * crowding**1.5, shares, np.maximum(shares, BROAD)))

    def _new(self, history: History, standings: Standings, rng: np.random.Generator) -> Config | None:
        config = self._proposer.favourites.first(history)
        number = len(history.trials)
        if config is None and (number % UNGUIDED if history.earlier else not is_unguided(number, history.epochs)):
            config = self._proposer.propose(standings, rng, starts(history.epochs) // 2, self.thrifty)
        return self._spread.first(history) if config is None else config
