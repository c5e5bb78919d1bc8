"""Where trainings break down after a sound start, which their first epochs do not show."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.strategies.ledger import Ledger, Mask, Standings
from hpsearch.strategies.surrogate import Evidence, Prior, Surrogate

PRIOR = Prior(length=0.2, noise=0.05, trend=0.5, mean=0)
_MOST = 60  # of the trials that broke down, and of those that lasted: the latest
_SPARED = 0.25  # the share of the trials, the least risky, that is never written off: something must be tried


class WaryLedger(Ledger):
    """Counts trials that broke down late, and paused ones that likely would, as if they had in their first epoch.

    Otherwise a region that starts fast and then diverges would take every promotion.
    """

    def __init__(self, history: History, rungs: Sequence[int]) -> None:
        super().__init__(history, rungs)
        self._surrogate = Surrogate(history.space, PRIOR)
        self._fitted_to: list[list[int]] = []
        self._risks = np.empty(0)

    def standings(self, results: int | None = None) -> Standings:
        standings = super().standings(results)
        losses = standings.losses
        broken = losses[:, -1] == math.inf
        late = broken & (losses[:, 0] < math.inf)
        any_finished = (losses[:, -1] < math.inf).any()
        if late.sum() <= any_finished:  # one may be an accident, if others have finished
            return standings
        usually_missed = np.sort((losses[late] == math.inf).argmax(axis=1))[late.sum() // 2]
        lasted = ~broken & (losses[:, usually_missed] < math.inf)
        risks = self._risk(late, lasted)
        risky = risks > max(0.5 if any_finished else 0.25, np.quantile(risks[losses[:, 0] < math.inf], _SPARED))
        doomed = late | (standings.going & risky & ~lasted)
        return replace(standings, losses=np.where(doomed[:, None], math.inf, losses), going=standings.going & ~doomed)

    def _risk(self, broken: Mask, lasted: Mask) -> Floats:
        """[trial], by a Gaussian process: about 1 where trainings break down, and 0 where they last or none ran."""
        surrogate, points = self._surrogate, self._history.points
        groups = [np.flatnonzero(mask)[-_MOST:].tolist() for mask in (broken, lasted)]
        if groups != self._fitted_to:
            scores = np.repeat([1.0, 0.0], list(map(len, groups)))
            evidence = Evidence(points[groups[0] + groups[1]], scores, 0 * scores)
            self._posterior = surrogate.posterior(evidence, surrogate.fit(evidence))
            self._fitted_to, self._risks = groups, np.empty(0)
        if len(new := points[len(self._risks) :]):
            self._risks = np.append(self._risks, surrogate.predict(self._posterior, surrogate.features(new))[0])
        return self._risks
