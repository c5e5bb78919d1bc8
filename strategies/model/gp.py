"""Gaussian-process regression, on arrays only.

The kernel is signal × Matérn 5/2 of `x` [n, features], plus trend × the dot product of `basis` [n, terms], plus
noise. Features of one group share a length scale. Targets `y` are [n], with a prior mean of 0. Hyperparameters are
one vector of logarithms: a length scale for each group, then the variances of signal, trend and noise.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from scipy.special import erfcx

from hpsearch.space.domains import Floats

Ints = NDArray[np.intp]

JITTER = 1e-10


@dataclass(frozen=True)
class Data:
    x: Floats
    basis: Floats
    groups: Ints
    y: Floats
    own_noise: Floats  # each target's own variance, beside the noise that all share


class Posterior:
    def __init__(self, data: Data, hyper: Floats) -> None:
        self._signal, self._trend, self.noise = np.exp(hyper[-3:])
        self._scale = math.sqrt(5) * np.exp(-hyper[data.groups])
        self._x, self._basis = data.x * self._scale, data.basis * self._trend
        self._whiten = _inverse_factor(self._covariance(data.x, data.basis), self.noise + data.own_noise)
        self._weights = self._whiten.T @ (self._whiten @ data.y)

    def predict(self, x: Floats, basis: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of the function, without its noise."""
        cross = self._covariance(x, basis)
        mean = cross @ self._weights
        explained = blas.dtrmm(1.0, self._whiten, cross.T, lower=1, overwrite_b=1).T
        variance = self._signal + self._trend * _squares(basis) - _squares(explained)
        return mean, np.maximum(variance, 1e-14)

    def _covariance(self, x: Floats, basis: Floats) -> Floats:
        covariance = _matern(_distances(x * self._scale, self._x), self._signal)[0]
        covariance += basis @ self._basis.T
        return covariance


def log_likelihood(data: Data, hyper: Floats) -> tuple[float, Floats]:
    """The log marginal likelihood, and its gradient."""
    signal, trend, noise = np.exp(hyper[-3:])
    x, y = data.x * (math.sqrt(5) * np.exp(-hyper[data.groups])), data.y
    distance = _distances(x, x)
    local, decay = _matern(distance, signal)
    broad = (trend * data.basis) @ data.basis.T
    whiten = _inverse_factor(local + broad, noise + data.own_noise)
    inverse = whiten.T @ whiten
    weights = inverse @ y
    value = np.log(whiten.diagonal()).sum() - y @ weights / 2 - len(y) / 2 * math.log(2 * math.pi)

    slope = weights[:, None] * weights - inverse  # twice the derivative by the covariance
    by_distance = slope * (1 + distance) * decay
    by_feature = (by_distance.sum(axis=1) @ x**2 - np.einsum("ij,ij->j", x, by_distance @ x)) / 3
    by_variance = [np.vdot(slope, local) / 2, np.vdot(slope, broad) / 2, noise * slope.trace() / 2]
    return float(value), np.concatenate([np.bincount(data.groups, by_feature, len(hyper) - 3), by_variance])


def fit(data: Data, centre: Floats, spread: Floats) -> Floats:
    """The most probable hyperparameters under independent normal priors."""

    def cost(steps: Floats) -> tuple[float, Floats]:
        value, gradient = log_likelihood(data, centre + spread * steps)
        return float(steps @ steps) / 2 - value, steps - spread * gradient

    bounds = [(-7, 7)] * len(centre)
    options = {"maxfun": 15, "ftol": 3e-3}
    return centre + spread * minimize(cost, 0 * centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def log_expected_improvement(mean: Floats, variance: Floats, best: float) -> Floats:
    """Below `best`. As a logarithm it still ranks candidates where the improvement itself underflows."""
    deviation = np.sqrt(variance)
    z = (best - mean) / deviation
    size = np.minimum(np.abs(z), 1e6)
    tail = np.log1p(-size * math.sqrt(math.pi / 2) * erfcx(size / math.sqrt(2))) - (z * z + math.log(2 * math.pi)) / 2
    # The improvement at z > 0 is z plus the improvement at -z.
    return np.log(deviation) + np.log(size + np.exp(tail), out=tail, where=z > 0)


def squared_distances(a: Floats, b: Floats) -> Floats:
    """[len(a), len(b)], from one product. Rounding may leave a zero slightly negative."""
    left, right = np.ones((len(a), a.shape[1] + 2)), np.ones((len(b), b.shape[1] + 2))
    left[:, :-2], left[:, -2], right[:, :-2], right[:, -1] = a, _squares(a), -2 * b, _squares(b)
    return left @ right.T


def _distances(a: Floats, b: Floats) -> Floats:
    squares = squared_distances(a, b)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _matern(distance: Floats, signal: float) -> tuple[Floats, Floats]:
    """The kernel at distances that include the factor √5, and its exponential part. In place, for speed."""
    decay = math.log(signal) - distance
    np.exp(decay, out=decay)
    kernel = distance * (1 / 3)
    kernel += 1
    kernel *= distance
    kernel += 1
    kernel *= decay
    return kernel, decay


def _squares(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def _inverse_factor(covariance: Floats, noise: Floats) -> Floats:
    """The inverse of the lower Cholesky factor."""
    for jitter in JITTER * 100.0 ** np.arange(6):
        noisy = covariance.copy()
        noisy.flat[:: len(noisy) + 1] += noise + jitter
        factor, failed = lapack.dpotrf(noisy.T, lower=1, overwrite_a=1)
        if not failed:
            return lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
    raise np.linalg.LinAlgError("the covariance is not positive definite")
