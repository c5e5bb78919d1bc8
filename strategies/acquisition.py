"""Chooses the next configuration: the one with the highest expected improvement under the surrogate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from threadpoolctl import ThreadpoolController

from hpsearch.domains import Floats
from hpsearch.history import History
from hpsearch.strategies import gp
from hpsearch.strategies.ledger import Ledger, Standings
from hpsearch.strategies.sampling import Untried
from hpsearch.strategies.surrogate import Evidence, Surrogate
from hpsearch.strategies.warm import Lessons
from hpsearch.values import Config

GAP = 0.75  # a candidate keeps this share of a random point's usual distance from the trials
FAVOURITES = 3  # of an earlier study, tried first
_FITTED = 100  # trials that hyperparameters are fitted to
_REMEMBERED = 1000  # the latest trials, from which candidates keep their distance
_RANDOM, _MUTATED, _POLISHED = 64, 96, 64  # candidates of each kind

Score = Callable[[Floats], Floats]

_threads = ThreadpoolController()


@dataclass(frozen=True)
class Model:
    read: Callable[[Standings, Floats], Evidence]  # from standings and the trials' points
    length: float  # the expected length scale, as a share of the space's diagonal
    trials: int  # the most that it holds
    growth: float  # it is refitted whenever the results have grown by this factor
    rounds: int  # of local search around the best candidates


class Proposer:
    def __init__(self, history: History, ledger: Ledger, model: Model) -> None:
        self._history, self._ledger, self._model = history, ledger, model
        self._surrogate = Surrogate(history.space, model.length)
        self._fitted, self._hyper = 0, np.empty(0)
        self._lessons: Lessons | None = None
        self.favourites = Untried([])

    def learn(self, earlier: Evidence) -> None:
        if len(earlier) > 1:
            self._lessons = Lessons(self._history, self._surrogate, earlier)
            space = self._history.space
            distinct = {space.key(config): config for config in map(space.decode, self._lessons.favourites)}
            self.favourites = Untried(islice(distinct.values(), FAVOURITES))

    def propose(
        self, evidence: Evidence, rng: np.random.Generator, refine: bool = False, price: Score | None = None
    ) -> Config | None:
        """None if every candidate has been tried. `price` gives the logarithm of what features cost to try."""
        history, surrogate = self._history, self._surrogate
        with _threads.limit(limits=1, user_api="blas"):  # on matrices this small, threads only wait for each other
            evidence = evidence.thinned(self._model.trials)
            gain = self._gain(evidence)
            tried = surrogate.features(history.points[-_REMEMBERED:])
            drawn = rng.random((_RANDOM, len(surrogate.sizes)))
            usual = self._usual_distance(surrogate.features(drawn), tried)
            refine = refine or self._small_steps_pay(evidence, tried, usual)
            least = 1e-13 if refine else max(GAP**2 * usual, 1e-13)

            def rate(points: Floats) -> tuple[Floats, Floats]:
                points = history.space.snap(points)
                features = surrogate.features(points)
                scores = gain(features) - (price(features) if price else 0)
                nearest = gp.squared_distances(features, tried).min(axis=1)
                return points, np.where(nearest > least, np.maximum(scores, -1e9), -1e10 * (2 - nearest / least))

            points, scores = rate(np.vstack([drawn, self._mutate(evidence.points[:3], _MUTATED, rng, refine)]))
            for _ in range(self._model.rounds * (2 if refine else 1)):
                near, near_scores = rate(self._mutate(points[np.argsort(-scores)[:3]], _POLISHED, rng, refine))
                points, scores = np.vstack([points, near]), np.concatenate([scores, near_scores])
        configs = (history.space.decode(points[index]) for index in np.argsort(-scores)[:8])
        return next((config for config in configs if not history.tried(config)), None)

    def prices(self, standings: Standings) -> Score | None:
        """Under a time limit, a ridge regression of the logarithm of an epoch's seconds."""
        if self._history.time_limit is None or not len(timed := np.flatnonzero(standings.pace > 0)[-_REMEMBERED:]):
            return None
        basis = self._surrogate.basis(self._surrogate.features(self._history.points[timed]))
        basis -= basis.mean(axis=0)
        weights = np.linalg.solve(
            basis.T @ basis + 0.1 * np.eye(basis.shape[1]), basis.T @ np.log(standings.pace[timed])
        )
        return lambda features: self._surrogate.basis(features) @ weights

    def _gain(self, evidence: Evidence) -> Score:
        history, surrogate, lessons = self._history, self._surrogate, self._lessons
        best, hyper = evidence.scores[0], self._hyperparameters()
        evidence, offset, weight = lessons.explain(evidence) if lessons else (evidence, 0.0, 0.0)
        posterior = surrogate.posterior(evidence, hyper)

        def predict(features: Floats) -> tuple[Floats, Floats]:
            mean, variance = surrogate.predict(posterior, features)
            return (mean + offset + weight * lessons.expected(features) if lessons else mean), variance

        if running := history.points[list(history.pending)[-self._model.trials :]].tolist():
            # Running trials are taken to end as predicted, so that nothing more is to be gained beside them.
            features = surrogate.features(np.array(running))
            best, believed = min(best, predict(features)[0].min()), surrogate.predict(posterior, features)[0]
            scores, doubt = np.append(evidence.scores, believed), np.append(evidence.doubt, 0 * believed)
            posterior = surrogate.posterior(Evidence(np.vstack([evidence.points, running]), scores, doubt), hyper)

        def gain(features: Floats) -> Floats:
            mean, variance = predict(features)
            # Where noise hides what is still unknown, another trial teaches little.
            ratio = variance / posterior.noise
            return gp.log_expected_improvement(mean, variance, best) + np.log(-np.expm1(-np.log1p(ratio) / 2))

        return gain

    def _hyperparameters(self) -> Floats:
        """Fitted to the results as they stood at fixed counts, so that a reopened study has the same ones."""
        due = self._fitted
        while (following := max(due + 1, math.ceil(due * self._model.growth))) <= len(self._history.results):
            due = following
        if due != self._fitted:
            evidence = self._model.read(self._ledger.standings(due), self._history.points).thinned(
                min(_FITTED, self._model.trials)
            )
            if self._lessons and len(evidence):
                evidence = self._lessons.explain(evidence)[0]
            self._fitted, self._hyper = due, self._surrogate.fit(evidence)
        return self._hyper

    def _usual_distance(self, drawn: Floats, tried: Floats) -> float:
        """Squared, and along ranges only: a step to another listed value is never too small."""
        ranged = self._surrogate.ranged
        return np.sort(gp.squared_distances(drawn[:, ranged], tried[:, ranged]).min(axis=1))[len(drawn) // 2]

    def _small_steps_pay(self, evidence: Evidence, tried: Floats, usual: float) -> bool:
        """Whether the best trial is recent, and was itself a small step from an earlier one."""
        distances = gp.squared_distances(self._surrogate.features(evidence.points[:1]), tried)[0]
        index = int(distances.argmin())
        return index >= max(len(tried) - 6, 1) and distances[:index].min() < (GAP / 2) ** 2 * usual

    def _mutate(self, starts: Floats, count: int, rng: np.random.Generator, fine: bool) -> Floats:
        """Copies with about two parameters changed. Fine steps are of all sizes, down to a ten-thousandth."""
        sizes = self._surrogate.sizes
        points = starts[rng.integers(len(starts), size=count)]
        fresh, draws = rng.random((2, *points.shape))
        points = np.where(np.isnan(points), fresh, points)
        radius = 0.25 * (4e-4 ** rng.random((count, 1)) if fine else 1)
        moved = points + rng.standard_normal(points.shape) * np.maximum(radius, 0.8 / sizes)
        if not fine:  # clipping would pile the candidates up on the ends of a range
            moved = np.where(sizes < 30, moved, 1 - np.abs(1 - np.abs(moved)))
        changed = draws <= np.maximum(2 / len(sizes), draws.min(axis=1, keepdims=True))
        return np.where(changed, np.where(self._surrogate.ordered, moved, fresh), points)
