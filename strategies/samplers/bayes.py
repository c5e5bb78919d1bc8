"""Bayesian optimisation with Gaussian processes, of whole trainings or of trials that pause at rungs."""

from functools import partial

import numpy as np
from pydantic import PositiveInt

from hpsearch.history import History
from hpsearch.space.values import Config
from hpsearch.strategies.base import Stop, checked
from hpsearch.strategies.model.acquisition import Acquisition, Model
from hpsearch.strategies.model.scoring import earlier_scores, early_scores, final_scores
from hpsearch.strategies.model.surrogate import Prior
from hpsearch.strategies.model.trends import is_exploring, startup_trials
from hpsearch.strategies.rungs import RungLog
from hpsearch.strategies.samplers.sobol import Sobol

# Whole trainings have two models: one surveys the space, and one refines an optimum.
SURVEY = Model(final_scores, Prior(length=0.6, noise=0.03), gap=0.9, rounds=2)
REFINE = Model(partial(final_scores, offset=5), Prior(length=0.25, noise=2e-4), gap=0, rounds=5)
STARTUP_TRIALS = 6
LEAST_REFINING = 0.15  # of the proposals

# Early epochs are a rough guide, so their model only looks near good trials, and keeps new ones well apart.
EARLY_PRIOR = Prior(length=0.2, noise=0.015, trend=0.08, mean=1.2, length_spread=0.8)
EARLY = Model(early_scores, EARLY_PRIOR, gap=0.83, rounds=1, step=0.4, trials=80, growth=1.3)


class Bayes(Sobol):
    """Follows the Sobol sequence whenever no model chooses."""

    @checked
    def __init__(self, *, n_startup_trials: PositiveInt | None = None, cost_aware: bool = False) -> None:
        """If `cost_aware`, expected improvement is weighed against seconds under a time limit."""
        self.n_startup_trials, self.cost_aware = n_startup_trials, cost_aware

    def prepare(self, history: History, log: RungLog) -> None:
        super().prepare(history, log)
        self._pausing = len(log.rungs) > 1
        acquisition = partial(Acquisition, history, log, earlier=earlier_scores(history), cost_aware=self.cost_aware)
        self._survey, self._refine = acquisition(EARLY if self._pausing else SURVEY), acquisition(REFINE)

    def sample(self, history: History, rng: np.random.Generator) -> Config | Stop:
        config = self._survey.transferred.first(history)
        if config is None:
            config = self._from_early_epochs(history, rng) if self._pausing else self._from_final_scores(history, rng)
        return super().sample(history, rng) if config is None else config

    def _from_early_epochs(self, history: History, rng: np.random.Generator) -> Config | None:
        startup = self.n_startup_trials or startup_trials(history.epochs)
        if is_exploring(len(history.trials), 0 if history.earlier else startup):
            return None
        return self._survey.best(rng, least=max(startup // 2, 1))

    def _from_final_scores(self, history: History, rng: np.random.Generator) -> Config | None:
        if len(history.results) < (startup := self.n_startup_trials or STARTUP_TRIALS):
            return None
        acquisition = self._refine if rng.random() < self._refining_share(rng) else self._survey
        return acquisition.best(rng, least=startup)

    def _refining_share(self, rng: np.random.Generator) -> float:
        """Grows with how often small steps have lately set a new best. Listed values leave nothing to refine."""
        if not self._survey.has_ranges:
            return 0
        steps, records = self._survey.small_steps(rng)
        return max(3 * records / (steps + 1), LEAST_REFINING)
