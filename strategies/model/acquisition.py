"""Chooses the next configuration: the one with the highest expected improvement under the surrogate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from threadpoolctl import ThreadpoolController

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.space.values import Config
from hpsearch.strategies.model import gp
from hpsearch.strategies.model.surrogate import Observations, Prior, Surrogate
from hpsearch.strategies.model.transfer import Transfer
from hpsearch.strategies.rungs import RungLog, RungTable
from hpsearch.strategies.untried import Untried

TRANSFERRED = 3  # this many of an earlier study's best configurations are tried first
_FITTED = 100  # the most trials that hyperparameters are fitted to
_REMEMBERED = 1000  # the latest trials, from which candidates keep their distance
_RANDOM, _MUTATED, _POLISHED = 64, 96, 64  # candidates: anywhere, near the best trials, near the best candidates

Rating = Callable[[Floats], Floats]

_threads = ThreadpoolController()


@dataclass(frozen=True)
class Model:
    read: Callable[[RungTable, Floats], Observations]  # from a table and the trials' points
    prior: Prior
    gap: float  # a candidate keeps this share of a random point's usual distance from the trials
    rounds: int  # of local search around the best candidates
    step: float = 0.25  # the standard deviation of a mutation, as a share of the range
    trials: int = 200  # the most that it holds
    growth: float = 1.1  # it is refitted whenever the results have grown by this factor


class Acquisition:
    def __init__(
        self, history: History, log: RungLog, model: Model, earlier: Observations | None, cost_aware: bool
    ) -> None:
        self._history, self._log, self._model, self._cost_aware = history, log, model, cost_aware
        self._surrogate = Surrogate(history.space, model.prior)
        self.has_ranges = self._surrogate.ranged.any()
        self._fitted, self._hyper = 0, np.empty(0)
        self._transfer = Transfer(history, self._surrogate, earlier) if earlier and len(earlier) > 1 else None
        ranked = map(history.space.decode, self._transfer.best_points if self._transfer else [])
        distinct = {history.space.key(config): config for config in ranked}
        self.transferred = Untried(islice(distinct.values(), TRANSFERRED))

    def best(self, rng: np.random.Generator, least: int) -> Config | None:
        """None with fewer than `least` scores, or if every candidate has been tried."""
        history, surrogate, model, table = self._history, self._surrogate, self._model, self._log.table()
        observed = model.read(table, history.points).thinned(model.trials)
        if len(observed) < least:
            return None
        with _threads.limit(limits=1, user_api="blas"):  # on matrices this small, threads only wait for each other
            gain = self._gain(observed)
            log_cost = self._log_cost(table) if self._cost_aware and history.time_limit else None
            tried = surrogate.features(history.points[-_REMEMBERED:])
            drawn = rng.random((_RANDOM, len(surrogate.sizes)))
            closest = max(self._squared_gap(drawn, tried), 1e-13)

            def rate(points: Floats) -> tuple[Floats, Floats]:
                points = history.space.snap(points)
                features = surrogate.features(points)
                scores = gain(features) - (log_cost(features) if log_cost else 0)
                nearest = gp.squared_distances(features, tried).min(axis=1)
                # Candidates too close to a trial rank below all others, the closest last.
                return points, np.where(nearest > closest, np.maximum(scores, -1e9), -1e10 * (2 - nearest / closest))

            points, scores = rate(np.vstack([drawn, self._mutate(observed.points[:3], _MUTATED, rng)]))
            for _ in range(model.rounds):
                near, near_scores = rate(self._mutate(points[np.argsort(-scores)[:3]], _POLISHED, rng))
                points, scores = np.vstack([points, near]), np.concatenate([scores, near_scores])
        configs = (history.space.decode(points[index]) for index in np.argsort(-scores)[:8])
        return next((config for config in configs if not history.tried(config)), None)

    def small_steps(self, rng: np.random.Generator) -> tuple[int, int]:
        """How many of the latest 30 trials lie within the gap of an earlier one, and how many of those set a record."""
        table = self._log.table()
        ended = np.flatnonzero(~np.isnan(table.losses[:, -1]))
        bests = np.minimum.accumulate(table.losses[ended, -1])
        features = self._surrogate.features(self._history.points[ended[-_REMEMBERED:]])
        latest = np.arange(len(features))[1:][-30:]
        distances = gp.squared_distances(features[latest], features)
        distances[np.arange(len(features)) >= latest[:, None]] = math.inf
        small = distances.min(axis=1) < self._squared_gap(rng.random((_RANDOM, len(self._surrogate.sizes))), features)
        records = (bests[1:] < bests[:-1])[-30:]
        return int(small.sum()), int((small & records).sum())

    def _squared_gap(self, drawn: Floats, tried: Floats) -> float:
        """Measured along ranges only, since a step to another listed value is never too small."""
        ranged = self._surrogate.ranged
        nearest = gp.squared_distances(self._surrogate.features(drawn)[:, ranged], tried[:, ranged]).min(axis=1)
        return self._model.gap**2 * np.sort(nearest)[len(drawn) // 2]

    def _log_cost(self, table: RungTable) -> Rating | None:
        """A ridge regression of the logarithm of an epoch's seconds.

        It counts half, because the scores of early epochs understate what costly networks gain in the end.
        """
        if not len(timed := np.flatnonzero(table.epoch_seconds > 0)[-_REMEMBERED:]):
            return None
        basis = self._surrogate.basis(self._surrogate.features(self._history.points[timed]))
        basis -= basis.mean(axis=0)
        gram = basis.T @ basis + 0.1 * np.eye(basis.shape[1])
        weights = np.linalg.solve(gram, basis.T @ np.log(table.epoch_seconds[timed]))
        return lambda features: self._surrogate.basis(features) @ weights / 2

    def _gain(self, observed: Observations) -> Rating:
        history, surrogate, transfer = self._history, self._surrogate, self._transfer
        best, hyper = observed.scores[0], self._hyperparameters()
        observed, offset, weight = transfer.residuals(observed) if transfer else (observed, 0.0, 0.0)
        posterior = surrogate.posterior(observed, hyper)

        def predict(features: Floats) -> tuple[Floats, Floats]:
            mean, variance = surrogate.predict(posterior, features)
            return (mean + offset + weight * transfer.expected(features) if transfer else mean), variance

        if len(running := history.points[list(history.pending)[-self._model.trials :]]):
            # Kriging believer: running trials are taken to end as predicted, so that little is gained beside them.
            features = surrogate.features(running)
            best, believed = min(best, predict(features)[0].min()), surrogate.predict(posterior, features)[0]
            scores, own_noise = np.append(observed.scores, believed), np.append(observed.own_noise, 0 * believed)
            posterior = surrogate.posterior(
                Observations(np.vstack([observed.points, running]), scores, own_noise), hyper
            )

        def gain(features: Floats) -> Floats:
            mean, variance = predict(features)
            # Augmented expected improvement, × (1 − √(noise ÷ (variance + noise))): a trial teaches little in noise.
            worth = -np.expm1(-np.log1p(variance / posterior.noise) / 2)
            return gp.log_expected_improvement(mean, variance, best) + np.log(worth)

        return gain

    def _hyperparameters(self) -> Floats:
        """Fitted to the results as they stood at fixed counts, so that a reopened study has the same ones."""
        model, due = self._model, self._fitted
        while (following := max(due + 1, math.ceil(due * model.growth))) <= len(self._history.results):
            due = following
        if due != self._fitted:
            observed = model.read(self._log.table_after(due), self._history.points).thinned(min(_FITTED, model.trials))
            if self._transfer and len(observed):
                observed = self._transfer.residuals(observed)[0]
            self._fitted, self._hyper = due, self._surrogate.fit(observed)
        return self._hyper

    def _mutate(self, starts: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Copies with about two parameters changed. Without a gap to keep, steps are of all sizes."""
        sizes = self._surrogate.sizes
        points = starts[rng.integers(len(starts), size=count)]
        fresh, draws = rng.random((2, *points.shape))
        points = np.where(np.isnan(points), fresh, points)
        radius = self._model.step * (1 if self._model.gap else 1e-3 ** (rng.random((count, 1)) ** 2))
        moved = points + rng.standard_normal(points.shape) * np.maximum(radius, 0.8 / sizes)
        if self._model.gap:  # clipping would pile the candidates up on the ends of a range
            moved = np.where(sizes < 30, moved, 1 - np.abs(1 - np.abs(moved)))
        changed = draws <= np.maximum(2 / len(sizes), draws.min(axis=1, keepdims=True))
        return np.where(changed, np.where(self._surrogate.ordered, moved, fresh), points)
