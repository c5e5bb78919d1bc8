"""What the learning curves so far say: how far each rung can be trusted, and where each trial is heading."""

from functools import lru_cache
from typing import Any

import numpy as np

from hpsearch.space.domains import Floats
from hpsearch.strategies.model.surrogate import normal_scores
from hpsearch.strategies.rungs import RungTable

EXPLORE_EVERY = 6  # one later trial in this many ignores the model, in case early epochs have misled it
CARRY = 2 / 3  # the share of its latest gain that a curve is expected to add again
USUAL_AGREEMENT = 0.63  # the rank correlation of neighbouring rungs, among the trials that reach both


def startup_scale(epochs: int) -> float:
    """Scales what is spent before the first promotions. A short training costs too little to be worth a long choice."""
    return min(max(epochs / 18, 0.5), 1)


def startup_trials(epochs: int) -> int:
    """Trials that are spread evenly before a model chooses any, or any is promoted."""
    return round(12 * startup_scale(epochs))


def is_exploring(numbers: Any, startup: int) -> Any:
    """Whether the trial of this number, or each in an array, is one that `bayes` spreads evenly under halving."""
    return (numbers < startup) | (numbers % EXPLORE_EVERY == 0)


@lru_cache(maxsize=1)
def trends_of(table: RungTable) -> "Trends":
    """Worked out once for a proposal, though the scheduler and the sampler both ask."""
    return Trends(table)


class Trends:
    def __init__(self, table: RungTable) -> None:
        self.rungs = table.rungs
        self.losses = table.at_rungs() / 32  # [trial, rung]; scaled so that no sum or difference overflows
        self.exploring = is_exploring(np.arange(len(self.losses)), startup_trials(self.rungs[-1]))
        self.forecasts = self.losses.copy()  # linear extrapolation, except at the first rung and the last
        self.forecasts[:, 1:-1] += CARRY * (self.losses[:, 1:-1] - self.losses[:, :-2])
        self.progress = self._progress()
        self.agreement = self._agreement()
        # An early rung that the next has contradicted says nothing, and neither do those below it.
        contradicted = (self.agreement < -0.5) & (self.progress[:-1] < 0.5)
        self.misleading = np.logical_or.accumulate(contradicted[::-1])[::-1]

    def _progress(self) -> Floats:
        """How far the best loss at each rung has come, from a poor first epoch to the best end in sight."""
        firsts = self.losses[self.exploring, 0]
        if not len(firsts := np.sort(firsts[np.isfinite(firsts)])):
            return np.ones(len(self.rungs))
        bests = np.fmin.reduce(self.losses, axis=0)
        poor, median = firsts[len(firsts) * 9 // 10], firsts[len(firsts) // 2]
        gains = min(poor, median + 6 * (median - firsts[0])) - np.fmin.accumulate(bests)  # a loss may have exploded
        if gains[-1] <= 0:
            return np.ones(len(self.rungs))
        # Each rung that no trial has reached is expected to add a part of what the highest one did.
        unseen = int(np.isnan(bests).sum())
        shares = gains / gains[-1]
        latest = 1 - shares[-unseen - 2] if unseen < len(shares) - 1 else 0
        return shares / (1 + CARRY * latest * unseen)

    def _agreement(self) -> Floats:
        """How much better than usual each rung has foretold the order at the next; near 0 while few have gone on."""
        found = np.zeros(len(self.rungs) - 1)
        for rung in range(len(found)):
            both = ~np.isnan(self.losses[:, rung + 1])
            if (count := int(both.sum())) < 2:
                break
            before, after = normal_scores(self.losses[both, rung]), normal_scores(self.forecasts[both, rung + 1])
            # 2xy ÷ (x² + y²): the correlation of the ranks, and 0 if either rung is all ties.
            correlation = 2 * before @ after / (before @ before + after @ after + 1e-6)
            found[rung] = (correlation - USUAL_AGREEMENT) * count / (count + 4)
        return found
