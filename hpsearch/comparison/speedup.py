"""The speed-up of one strategy over another: how many times less it spends for the same result. Arrays only."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpsearch.space.domains import Floats

LEVEL = 0.95
FEWEST_SEEDS = 3
_MILESTONES = (0.25, 0.5, 1.0)  # shares of the cost that both spent, at which they are compared
_RESAMPLES, _POINTS = 400, 200


class Steps(NamedTuple):
    """One search's best loss so far, as a step function of cost. The last entry is the search's end."""

    costs: Floats
    losses: Floats

    def at(self, costs: Floats) -> Floats:
        return np.append(math.inf, self.losses)[np.searchsorted(self.costs, costs, "right")]

    def cost_of(self, loss: float) -> float:
        return float(self.costs[self.losses <= loss].min(initial=math.inf))


class Speedup(NamedTuple):
    ratio: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        return "faster" if self.low > 1 else "slower" if self.high < 1 else "cannot tell"


def speedup(ours: Sequence[Steps], theirs: Sequence[Steps]) -> Speedup:
    """The geometric mean, over the milestones, of how much sooner the leader passed the other's mean result.

    It is above 1 if ours is the quicker. Each side has a search for each seed.
    """
    horizon = min(float(np.median([run.costs.max(initial=0) for run in runs])) for runs in (ours, theirs))
    if horizon <= 0:
        return Speedup(math.nan, math.nan, math.nan)
    start = min(run.costs[run.costs > 0].min(initial=horizon) for run in (*ours, *theirs))
    milestones = np.maximum(np.multiply(_MILESTONES, horizon), start)
    costs = np.union1d(np.geomspace(max(start, horizon / 2000), horizon, _POINTS), milestones)
    columns = np.searchsorted(costs, milestones)
    curves = [np.array([run.at(costs) for run in runs]) for runs in (ours, theirs)]

    # A mean needs a finite loss before the first result, and must not be dominated by one search's terrible start.
    # So losses are capped at twice the distance from the best loss to the 90th percentile, and shifted to end at 0.
    early = np.vstack(curves)[:, columns]
    ceiling = max(np.quantile(column[np.isfinite(column)], 0.9) for column in early.T if np.isfinite(column).any())
    ceiling += ceiling - early.min() or 1
    curves = [np.minimum(losses, ceiling) - ceiling for losses in curves]
    estimate = _log_ratios([losses.mean(axis=0, keepdims=True) for losses in curves], costs, columns)[0]

    seeds = min(len(ours), len(theirs))
    if seeds < FEWEST_SEEDS:
        return Speedup(math.exp(estimate), math.nan, math.nan)
    from scipy.special import stdtrit  # imported late, since it is slow and every report imports this module

    rng = np.random.default_rng(0)
    means = [rng.multinomial(n := len(losses), np.full(n, 1 / n), _RESAMPLES) @ losses / n for losses in curves]
    # Percentiles of a bootstrap are too narrow on few seeds. Its standard error with Student's t is not.
    error = _log_ratios(means, costs, columns).std() * math.sqrt(seeds / (seeds - 1))
    resolution = np.diff(np.log(np.maximum(costs, horizon / 2000))).max(initial=0)
    margin = stdtrit(seeds - 1, (1 + LEVEL) / 2) * error + resolution
    return Speedup(*(math.exp(estimate + way * margin) for way in (0, -1, 1)))


def _log_ratios(means: list[Floats], costs: Floats, columns: np.ndarray) -> Floats:
    """The log of the speed-up in each resample. `means` are ours and theirs, each [resample, cost] and at most 0."""
    results = [losses[:, columns] for losses in means]
    needed = []
    for losses, own, rival in zip(means, results, results[::-1], strict=True):
        tolerance = -1e-9 * own  # equal means may differ by rounding
        # Whoever is ahead must pass the rival's result. Otherwise a start that both share would count as its gain.
        threshold = np.where(own < rival - tolerance, rival - tolerance, rival + tolerance)
        first = costs[(losses[:, None, :] <= threshold[:, :, None]).argmax(axis=2)]
        # Whoever is behind has spent the whole milestone on its result. Otherwise being stuck early would look quick.
        needed.append(np.where(own > rival + tolerance, costs[columns], first))
    return np.log(needed[1] / needed[0]).mean(axis=1)
