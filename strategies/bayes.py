"""Bayesian optimisation with a Gaussian process."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from hpsearch.history import History
from hpsearch.strategies import gp
from hpsearch.strategies.base import Proposal, Start, Strategy
from hpsearch.strategies.sampling import USED_UP, Untried, covering, sobol
from hpsearch.strategies.surrogate import Surrogate
from hpsearch.values import Config


class Bayes(Strategy):
    _spread: Untried | None = None
    _fitted = 0

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        self._spread = self._spread or covering(history, sobol(history))
        config = self._modelled(history, rng) if len(history.results) >= 6 else None
        config = config or self._spread.first(history)
        return USED_UP if config is None else Start(config)

    def _modelled(self, history: History, rng: np.random.Generator) -> Config | None:
        model = Surrogate(history.space)
        due = 6
        while due * 5 // 4 <= len(history.results):
            due = due * 5 // 4
        if due != self._fitted:
            self._fitted, self._hyper = due, model.fit(*self._data(history, due))
        points, y = self._data(history, len(history.results))
        posterior = gp.Posterior(model.features(points), y, model.groups, self._hyper)
        return model.maximize(
            history,
            lambda at: gp.log_expected_improvement(*posterior.predict(model.features(at)), y.min()),
            points[:5],
            rng,
        )

    def _data(self, history: History, count: int) -> tuple[np.ndarray, np.ndarray]:
        reached = dict(history.results[:count])
        curves = [history.sign * np.array(history.trials[n].values[:epoch]) for n, epoch in reached.items()]
        losses = np.array([np.nanmin(curve, initial=np.inf) for curve in curves])
        order = np.argsort(losses)[:150]
        return history.points[list(reached)][order], ndtri(rankdata(losses[order]) / (len(order) + 1)) - 0.5
