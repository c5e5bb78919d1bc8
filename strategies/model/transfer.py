"""Transfer learning for a warm start: what an earlier study says about the present space."""

from dataclasses import replace

import numpy as np

from hpsearch.history import History
from hpsearch.space.domains import Floats
from hpsearch.strategies.model.surrogate import Observations, Surrogate

_MOST = 150  # earlier trials in the model


class Transfer:
    """A model of the earlier study's scores. The present study's model then learns only how it differs."""

    def __init__(self, history: History, surrogate: Surrogate, earlier: Observations) -> None:
        assert history.earlier
        space, old, self._surrogate = history.space, history.earlier.space, surrogate
        earlier = earlier.thinned(_MOST)
        configs = [old.decode(point) for point in earlier.points]
        points = np.array([space.encode(config) for config in configs])
        # A value that has no place in this space, or lies far outside it, makes its trial less telling.
        given = np.array([[parameter.name in config for parameter in space.free] for config in configs])
        strange = (given & ~(np.abs(points - 0.5) <= 1)).sum(axis=1)
        earlier = Observations(np.clip(points, -0.5, 1.5), earlier.scores, earlier.own_noise + 0.5 * strange)
        self._posterior = surrogate.posterior(earlier, surrogate.fit(earlier))

        inside = space.snap(np.where(np.isnan(points), space.encode(space.complete({})), points))
        self.best_points = inside[np.argsort(self.expected(surrogate.features(inside)), kind="stable")]

    def expected(self, features: Floats) -> Floats:
        return self._surrogate.predict(self._posterior, features)[0]

    def residuals(self, observed: Observations) -> tuple[Observations, float, float]:
        """Scores − (offset + weight × expected), the offset and the weight: a ridge fit that starts at weight 1."""
        expected = self.expected(self._surrogate.features(observed.points))
        centred = expected - expected.mean()
        weight = float(np.clip((centred @ observed.scores + 1) / (centred @ centred + 1), 0, 1))
        return replace(observed, scores=observed.scores - weight * centred), -weight * expected.mean(), weight
