"""What the learning curves so far say: how far each rung can be trusted, and how each trial is likely to end."""

from typing import Any

import numpy as np

from hpsearch.space.domains import Floats
from hpsearch.strategies.ledger import Standings
from hpsearch.strategies.surrogate import normal_scores

UNGUIDED = 6  # one later trial in this many is spread evenly too, in case early epochs have misled the model
CARRY = 2 / 3  # of its latest gain, that a curve is expected to add again
USUAL_AGREEMENT = 0.63  # the rank correlation of neighbouring rungs, among the trials that reach both


def rungs(epochs: int) -> list[int]:
    """1, 2, 4, 8 and so on, and the last epoch."""
    return [*(2**power for power in range(epochs.bit_length()) if 1.4 * 2**power <= epochs), epochs]


def caution(epochs: int) -> float:
    """Scales what is spent on looking around first. A short training costs too little to be worth a long choice."""
    return min(max(epochs / 18, 0.5), 1)


def starts(epochs: int) -> int:
    """Trials that are spread evenly before any is chosen or promoted."""
    return round(12 * caution(epochs))


def is_unguided(numbers: Any, epochs: int) -> Any:
    return (numbers < starts(epochs)) | (numbers % UNGUIDED == 0)


class Ladder:
    def __init__(self, standings: Standings) -> None:
        self.rungs = standings.rungs
        self.losses = standings.at_rungs() / 32  # [trial, rung]; scaled so that no sum or difference overflows
        self.unguided = is_unguided(np.arange(len(self.losses)), self.rungs[-1])
        self.forecasts = self.losses.copy()
        self.forecasts[:, 1:-1] += CARRY * (self.losses[:, 1:-1] - self.losses[:, :-2])
        self.progress = self._progress()
        self.agreement = self._agreement()
        # An early rung that the next has contradicted says nothing, and neither do those below it.
        contradicted = (self.agreement < -0.5) & (self.progress[:-1] < 0.5)
        self.void = np.logical_or.accumulate(contradicted[::-1])[::-1]

    def _progress(self) -> Floats:
        """How far the best loss at each rung has come, from a poor first epoch to the best end in sight."""
        firsts = self.losses[self.unguided, 0]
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
            correlation = 2 * before @ after / (before @ before + after @ after + 1e-6)
            found[rung] = (correlation - USUAL_AGREEMENT) * count / (count + 4)
        return found
