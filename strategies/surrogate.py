"""A Gaussian process over a search space, and the search for its most promising untried configuration."""

import math
from collections.abc import Callable

import numpy as np

from hpsearch.domains import Floats
from hpsearch.history import History
from hpsearch.space import Space
from hpsearch.strategies import gp
from hpsearch.values import Config


class Surrogate:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.ordered = np.array([parameter.domain.ordered for parameter in space.free], bool)
        self.sizes = np.array([parameter.domain.size for parameter in space.free], float)
        widths = np.where(self.ordered, 1, self.sizes).astype(int)
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self._level = np.concatenate([np.arange(width) for width in [0, *widths]])

    def features(self, points: Floats) -> Floats:
        """Numbers keep their position, and named choices are one-hot. What is inactive lies in the middle."""
        columns = points[:, self.groups]
        named = ~self.ordered[self.groups]
        if named.any():
            cells = np.floor(columns[:, named] * self.sizes[self.groups][named])
            columns[:, named] = (cells == self._level[named]) * math.sqrt(0.5)
        return np.where(np.isnan(columns), 0.5, columns)

    def fit(self, points: Floats, targets: Floats) -> Floats:
        count = len(self.sizes)
        centre = np.array([math.log(0.3 * math.sqrt(count))] * count + [0, -4])
        spread = np.array([1.0] * count + [1, 2])
        return gp.fit(self.features(points), targets, self.groups, centre, spread)

    def maximize(
        self, history: History, score: Callable[[Floats], Floats], starts: Floats, rng: np.random.Generator
    ) -> Config | None:
        points = self.space.snap(np.vstack([rng.random((128, len(self.sizes))), self._mutate(starts, 128, 0.2, rng)]))
        scores = score(points)
        for radius in (0.1,):
            near = self.space.snap(self._mutate(points[np.argsort(-scores)[:4]], 64, radius, rng))
            points, scores = np.vstack([points, near]), np.concatenate([scores, score(near)])
        configs = (self.space.decode(points[index]) for index in np.argsort(-scores))
        return next((config for config in configs if not history.tried(config)), None)

    def _mutate(self, starts: Floats, count: int, radius: float, rng: np.random.Generator) -> Floats:
        points = starts[rng.integers(len(starts), size=count)]
        points = np.where(np.isnan(points), rng.random(points.shape), points)
        moved = points + rng.normal(size=points.shape) * np.maximum(radius, 1 / self.sizes)
        moved = np.where(self.ordered, moved, rng.random(points.shape))
        draws = rng.random(points.shape)
        changed = (draws < 2 / len(self.sizes)) | (draws == draws.min(axis=1, keepdims=True))
        return np.where(changed, moved, points)
