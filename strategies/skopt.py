"""scikit-optimize's Gaussian process as a strategy. Every trial is trained to the end."""

import warnings

import numpy as np
from skopt import Optimizer
from skopt.space import Categorical, Real
from skopt.utils import cook_estimator

from hpsearch.history import History
from hpsearch.space.values import Config
from hpsearch.strategies.base import Proposal, Start, Strategy
from hpsearch.strategies.sampling import USED_UP, Untried, covering, uniform

STARTS = 10  # as in scikit-optimize


class Skopt(Strategy):
    """Fits afresh for each job, by expected improvement. A trial without a score counts as the worst so far."""

    _random: Untried | None = None

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        self._random = self._random or covering(history, uniform(history))
        if (fallback := self._random.first(history)) is None:
            return USED_UP
        config = _suggest(history, rng) if len(history.results) >= STARTS and history.any_finished else fallback
        return Start(fallback if history.tried(config) else config)


def _suggest(history: History, rng: np.random.Generator) -> Config:
    domains = [parameter.domain for parameter in history.space.free]
    dimensions = [Real(0.0, 1.0) if domain.ordered else Categorical(range(int(domain.size))) for domain in domains]
    points = [
        [float(at) if domain.ordered else int(at * domain.size) for domain, at in zip(domains, point, strict=True)]
        for point in np.nan_to_num(history.points, nan=0.5).clip(0, 1)
    ]
    losses = np.array([trial.loss for trial in history.trials])
    scored = np.isfinite(losses)
    losses[~scored] = losses[scored].max()
    draws = np.random.RandomState(rng.integers(2**31))
    # Given only "GP", the optimizer would also set `n_jobs`, which the model refuses beside scikit-learn 1.10.
    model = cook_estimator("GP", dimensions, random_state=draws.randint(2**31 - 1))
    optimizer = Optimizer(dimensions, model, n_initial_points=1, acq_func="EI", random_state=draws)
    with warnings.catch_warnings(action="ignore"):
        optimizer.tell(points, (losses / (np.abs(losses).max() or 1)).tolist())
        chosen = zip(domains, optimizer.ask(), strict=True)
    return history.space.decode(np.array([at if domain.ordered else (at + 0.5) / domain.size for domain, at in chosen]))
