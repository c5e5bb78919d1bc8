"""scikit-optimize's Gaussian process as a sampler."""

import warnings

import numpy as np
from pydantic import PositiveInt
from skopt import Optimizer
from skopt.space import Categorical, Real
from skopt.utils import cook_estimator

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.space.space import Space
from hpsearch.space.values import Config
from hpsearch.strategies.base import Stop, checked
from hpsearch.strategies.model.scoring import early_scores
from hpsearch.strategies.samplers.random import Random

_MOST = 60  # of the trials under halving, which starts hundreds; a fit takes cubic time


class Skopt(Random):
    """Fits afresh for each trial, and maximises expected improvement. Start-up trials are drawn at random."""

    @checked
    def __init__(self, *, n_startup_trials: PositiveInt = 10) -> None:
        self.n_startup_trials = n_startup_trials  # by default, scikit-optimize's `n_initial_points`

    def sample(self, history: History, rng: np.random.Generator) -> Config | Stop:
        if len(history.results) >= self.n_startup_trials and (observed := self._observed(history)):
            config = _suggest(history.space, *observed, rng)
            if not history.tried(config):
                return config
        return super().sample(history, rng)

    def _observed(self, history: History) -> tuple[Floats, Floats] | None:
        """Points and their losses, which are infinite without a score. None while there is too little to fit."""
        if len(self.log.rungs) == 1:
            return (
                (history.points, np.array([trial.loss for trial in history.trials])) if history.any_finished else None
            )
        ranked = early_scores(self.log.table(), history.points).thinned(_MOST)
        if len(ranked) < min(self.n_startup_trials, _MOST):
            return None
        new = history.points[[number for number, trial in history.pending.items() if trial.target == self.log.rungs[0]]]
        return np.vstack([ranked.points, new]), np.append(ranked.scores, np.full(len(new), np.inf))


def _suggest(space: Space, positions: Floats, losses: Floats, rng: np.random.Generator) -> Config:
    domains = [parameter.domain for parameter in space.free]
    dimensions = [Real(0.0, 1.0) if domain.ordered else Categorical(range(int(domain.size))) for domain in domains]
    points = [
        [float(at) if domain.ordered else int(at * domain.size) for domain, at in zip(domains, point, strict=True)]
        for point in np.nan_to_num(positions, nan=0.5).clip(0, 1)
    ]
    scored = np.isfinite(losses)
    losses[~scored] = losses[scored].max()  # counting them as the worst keeps new trials away
    draws = np.random.RandomState(rng.integers(2**31))
    # Given only "GP", the optimizer would also set `n_jobs`, which the model refuses beside scikit-learn 1.10.
    model = cook_estimator("GP", dimensions, random_state=draws.randint(2**31 - 1))
    optimizer = Optimizer(dimensions, model, n_initial_points=1, acq_func="EI", random_state=draws)
    with warnings.catch_warnings(action="ignore"):
        optimizer.tell(points, (losses / (np.abs(losses).max() or 1)).tolist())
        chosen = zip(domains, optimizer.ask(), strict=True)
    return space.decode(np.array([at if domain.ordered else (at + 0.5) / domain.size for domain, at in chosen]))
