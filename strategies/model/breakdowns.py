"""Where trainings break down after a sound start, which their first epochs do not show."""

import math
from dataclasses import replace

import numpy as np

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.strategies.model.surrogate import Observations, Prior, Surrogate
from hpsearch.strategies.rungs import Mask, RungTable

PRIOR = Prior(length=0.2, noise=0.05, trend=0.5, mean=0)
_MOST = 60  # the model holds the latest this many trials that broke down, and as many that lasted
_SPARED = 0.25  # the share of the trials, the least risky, that is never written off: something must be tried


class BreakdownScreen:
    """Counts trials that broke down late, and paused ones that likely would, as if they had at the first rung.

    Otherwise a region that starts fast and then diverges would take every promotion.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._surrogate = Surrogate(history.space, PRIOR)
        self._fitted_to: list[list[int]] = []
        self._risks = np.empty(0)

    def __call__(self, table: RungTable) -> RungTable:
        losses = table.losses
        broken = losses[:, -1] == math.inf
        late = broken & (losses[:, 0] < math.inf)
        any_finished = (losses[:, -1] < math.inf).any()
        if late.sum() <= any_finished:  # one may be an accident, if others have finished
            return table
        # A trial has lasted if it passed the rung that the median breakdown missed.
        usually_missed = np.sort((losses[late] == math.inf).argmax(axis=1))[late.sum() // 2]
        lasted = ~broken & (losses[:, usually_missed] < math.inf)
        risks = self._risk(late, lasted)
        risky = risks > max(0.5 if any_finished else 0.25, np.quantile(risks[losses[:, 0] < math.inf], _SPARED))
        written_off = late | (table.unfinished & risky & ~lasted)
        losses = np.where(written_off[:, None], math.inf, losses)
        return replace(table, losses=losses, unfinished=table.unfinished & ~written_off)

    def _risk(self, broken: Mask, lasted: Mask) -> Floats:
        """[trial], by a Gaussian process: about 1 where trainings break down, and 0 where they last or none ran."""
        surrogate, points = self._surrogate, self._history.points
        groups = [np.flatnonzero(mask)[-_MOST:].tolist() for mask in (broken, lasted)]
        if groups != self._fitted_to:
            scores = np.repeat([1.0, 0.0], list(map(len, groups)))
            observed = Observations(points[groups[0] + groups[1]], scores, 0 * scores)
            self._posterior = surrogate.posterior(observed, surrogate.fit(observed))
            self._fitted_to, self._risks = groups, np.empty(0)
        if len(new := points[len(self._risks) :]):
            self._risks = np.append(self._risks, surrogate.predict(self._posterior, surrogate.features(new))[0])
        return self._risks
