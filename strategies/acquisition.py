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
from hpsearch.strategies import gp
from hpsearch.strategies.ledger import Ledger, Standings
from hpsearch.strategies.sampling import Untried
from hpsearch.strategies.surrogate import Evidence, Prior, Surrogate
from hpsearch.strategies.warm import Lessons

FAVOURITES = 3  # of an earlier study, tried first
_FITTED = 100  # the most trials that hyperparameters are fitted to
_REMEMBERED = 1000  # the latest trials, from which candidates keep their distance
_RANDOM, _MUTATED, _POLISHED = 64, 96, 64  # candidates of each kind

Score = Callable[[Floats], Floats]

_threads = ThreadpoolController()


@dataclass(frozen=True)
class Model:
    read: Callable[[Standings, Floats], Evidence]  # from standings and the trials' points
    prior: Prior
    gap: float  # a candidate keeps this share of a random point's usual distance from the trials
    rounds: int  # of local search around the best candidates
    step: float = 0.25  # the standard deviation of a mutation, as a share of the range
    trials: int = 200  # the most that it holds
    growth: float = 1.1  # it is refitted whenever the results have grown by this factor


class Proposer:
    def __init__(self, history: History, ledger: Ledger, model: Model, earlier: Evidence | None) -> None:
        self._history, self._ledger, self._model = history, ledger, model
        self._surrogate = Surrogate(history.space, model.prior)
        self.has_ranges = self._surrogate.ranged.any()
        self._fitted, self._hyper = 0, np.empty(0)
        self._lessons = Lessons(history, self._surrogate, earlier) if earlier and len(earlier) > 1 else None
        liked = map(history.space.decode, self._lessons.favourites if self._lessons else [])
        self.favourites = Untried(islice({history.space.key(config): config for config in liked}.values(), FAVOURITES))

    def propose(self, standings: Standings, rng: np.random.Generator, least: int, thrifty: bool) -> Config | None:
        """None with fewer than `least` scores, or if every candidate has been tried."""
        history, surrogate, model = self._history, self._surrogate, self._model
        evidence = model.read(standings, history.points).thinned(model.trials)
        if len(evidence) < least:
            return None
        with _threads.limit(limits=1, user_api="blas"):  # on matrices this small, threads only wait for each other
            gain = self._gain(evidence)
            price = self._price(standings) if thrifty and history.time_limit else None
            tried = surrogate.features(history.points[-_REMEMBERED:])
            drawn = rng.random((_RANDOM, len(surrogate.sizes)))
            closest = max(self._squared_gap(drawn, tried), 1e-13)

            def rate(points: Floats) -> tuple[Floats, Floats]:
                points = history.space.snap(points)
                features = surrogate.features(points)
                scores = gain(features) - (price(features) if price else 0)
                nearest = gp.squared_distances(features, tried).min(axis=1)
                return points, np.where(nearest > closest, np.maximum(scores, -1e9), -1e10 * (2 - nearest / closest))

            points, scores = rate(np.vstack([drawn, self._mutate(evidence.points[:3], _MUTATED, rng)]))
            for _ in range(model.rounds):
                near, near_scores = rate(self._mutate(points[np.argsort(-scores)[:3]], _POLISHED, rng))
                points, scores = np.vstack([points, near]), np.concatenate([scores, near_scores])
        configs = (history.space.decode(points[index]) for index in np.argsort(-scores)[:8])
        return next((config for config in configs if not history.tried(config)), None)

    def small_steps(self, standings: Standings, rng: np.random.Generator) -> tuple[int, int]:
        """How many of the latest 30 trials lie within the gap of an earlier one, and how many of those set a record."""
        ended = np.flatnonzero(~np.isnan(standings.losses[:, -1]))
        bests = np.minimum.accumulate(standings.losses[ended, -1])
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

    def _price(self, standings: Standings) -> Score | None:
        """A ridge regression of the logarithm of an epoch's seconds.

        It counts half, because the scores of early epochs understate what costly networks gain in the end.
        """
        if not len(timed := np.flatnonzero(standings.pace > 0)[-_REMEMBERED:]):
            return None
        basis = self._surrogate.basis(self._surrogate.features(self._history.points[timed]))
        basis -= basis.mean(axis=0)
        gram = basis.T @ basis + 0.1 * np.eye(basis.shape[1])
        weights = np.linalg.solve(gram, basis.T @ np.log(standings.pace[timed]))
        return lambda features: self._surrogate.basis(features) @ weights / 2

    def _gain(self, evidence: Evidence) -> Score:
        history, surrogate, lessons = self._history, self._surrogate, self._lessons
        best, hyper = evidence.scores[0], self._hyperparameters()
        evidence, offset, weight = lessons.explain(evidence) if lessons else (evidence, 0.0, 0.0)
        posterior = surrogate.posterior(evidence, hyper)

        def predict(features: Floats) -> tuple[Floats, Floats]:
            mean, variance = surrogate.predict(posterior, features)
            return (mean + offset + weight * lessons.expected(features) if lessons else mean), variance

        if len(running := history.points[list(history.pending)[-self._model.trials :]]):
            # Running trials are taken to end as predicted, so that nothing more is to be gained beside them.
            features = surrogate.features(running)
            best, believed = min(best, predict(features)[0].min()), surrogate.predict(posterior, features)[0]
            scores, doubt = np.append(evidence.scores, believed), np.append(evidence.doubt, 0 * believed)
            posterior = surrogate.posterior(Evidence(np.vstack([evidence.points, running]), scores, doubt), hyper)

        def gain(features: Floats) -> Floats:
            mean, variance = predict(features)
            # Where noise hides what is still unknown, another trial teaches little.
            worth = -np.expm1(-np.log1p(variance / posterior.noise) / 2)
            return gp.log_expected_improvement(mean, variance, best) + np.log(worth)

        return gain

    def _hyperparameters(self) -> Floats:
        """Fitted to the results as they stood at fixed counts, so that a reopened study has the same ones."""
        model, due = self._model, self._fitted
        while (following := max(due + 1, math.ceil(due * model.growth))) <= len(self._history.results):
            due = following
        if due != self._fitted:
            evidence = model.read(self._ledger.standings(due), self._history.points).thinned(min(_FITTED, model.trials))
            if self._lessons and len(evidence):
                evidence = self._lessons.explain(evidence)[0]
            self._fitted, self._hyper = due, self._surrogate.fit(evidence)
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
