"""A Gaussian process over a search space: points become features, and losses become targets."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from hpsearch.space.domains import Floats, Range
from hpsearch.space.space import Space
from hpsearch.strategies.model import gp


@dataclass(frozen=True)
class Prior:
    """What is expected before any result. Variances are shares of the scores'."""

    length: float  # the length scale, as a share of the space's diagonal
    noise: float  # its variance
    trend: float = 0.25  # its variance
    mean: float = 0.5  # in standard deviations: the unknown is expected to be worse than the average tried
    length_spread: float = 1.25  # the standard deviation of a length scale's logarithm


@dataclass(frozen=True)
class Observations:
    """Standardised scores of points, lower being better, each with a noise variance of its own."""

    points: Floats
    scores: Floats
    own_noise: Floats

    def __len__(self) -> int:
        return len(self.scores)

    def thinned(self, most: int) -> "Observations":
        """Best first. Of too many, half are the best, and half are spaced evenly over the other ranks."""
        order = np.argsort(self.scores, kind="stable")
        if len(order) > most:
            half = most // 2
            order = order[np.concatenate([np.arange(half), half + np.arange(half) * (len(order) - half) // half])]
        return Observations(self.points[order], self.scores[order], self.own_noise[order])


def warped(losses: Floats, offset: float) -> Floats:
    """Standardised logarithms of the gap to the best loss, which no outlier can flatten.

    The gap is in units of the median's, plus `offset`: the larger that is, the closer to linear are the scores.
    """
    finite = np.sort(losses[losses < math.inf]) / 2  # halved, so that no difference overflows
    if not len(finite) or finite[0] == finite[len(finite) // 2]:
        return normal_scores(losses)
    with np.errstate(over="ignore"):
        gaps = np.minimum((losses / 2 - finite[0]) / (finite[len(finite) // 2] - finite[0]), 1e6)
    return standardised(np.log((gaps + offset) / (gaps + 130 * offset)))


def normal_scores(losses: Floats) -> Floats:
    """Ranks, as quantiles of the normal distribution. Equal losses score alike."""
    ordered = np.sort(losses)
    return ndtri((ordered.searchsorted(losses) + ordered.searchsorted(losses, "right")) / (2 * len(losses) or 1))


def standardised(values: Floats) -> Floats:
    centred = values - values.sum() / max(len(values), 1)
    return centred / math.sqrt(squares / len(values)) if (squares := centred @ centred) > 1e-20 else 0 * centred


class Surrogate:
    def __init__(self, space: Space, prior: Prior) -> None:
        domains = [parameter.domain for parameter in space.free]
        self.ordered = np.array([domain.ordered for domain in domains], bool)
        self.sizes = np.array([domain.size for domain in domains], float)
        widths = np.where(self.ordered, 1, self.sizes).astype(int)
        self._groups = np.repeat(np.arange(len(domains)), widths)
        self._named = ~self.ordered[self._groups]
        self._levels = np.concatenate([np.arange(width) for width in [0, *widths]])[self._named]
        self.ranged = np.array([isinstance(domain, Range) for domain in domains], bool)[self._groups]
        lengths = [prior.length * math.sqrt(len(domains))] * len(domains)
        self._centre = np.log([*lengths, 1, prior.trend, prior.noise])
        self._spread = np.array([prior.length_spread] * len(domains) + [1, 1, 2])
        self._mean = prior.mean

    def features(self, points: Floats) -> Floats:
        """A number is its position, or the middle while inactive. A name is one-hot."""
        columns = points[:, self._groups]
        if len(self._levels):
            cells = np.floor(columns[:, self._named] * self.sizes[self._groups[self._named]])
            columns[:, self._named] = (cells == self._levels) * math.sqrt(0.5)
        columns[np.isnan(columns)] = 0.5
        return columns

    def basis(self, features: Floats) -> Floats:
        """Each parameter's own effect: a cubic in a number, and a constant for each name."""
        x = 2 * features[:, ~self._named] - 1
        square = x * x
        terms = [0.6 * x, square - 1 / 3, (square - 0.6) * x, 0.7 * features[:, self._named]]
        return np.concatenate(terms, axis=1) * (2 / math.sqrt(len(self.sizes)))

    def fit(self, observed: Observations) -> Floats:
        return gp.fit(self._data(observed), self._centre, self._spread) if len(observed) else self._centre

    def posterior(self, observed: Observations, hyper: Floats) -> gp.Posterior:
        return gp.Posterior(self._data(observed), hyper)

    def predict(self, posterior: gp.Posterior, features: Floats) -> tuple[Floats, Floats]:
        mean, variance = posterior.predict(features, self.basis(features))
        return mean + self._mean, variance

    def _data(self, observed: Observations) -> gp.Data:
        features = self.features(observed.points)
        return gp.Data(features, self.basis(features), self._groups, observed.scores - self._mean, observed.own_noise)
