"""Gaussian-process regression with a Matérn 5/2 kernel, on arrays only.

x is [n, features] and y is [n], with prior mean 0. Features of one group share a length scale.
Hyperparameters are one vector of logarithms: a length scale for each group, then signal and noise variance.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from scipy.special import erfcx, ndtr

from hpsearch.domains import Floats

Ints = NDArray[np.intp]

_JITTER = 1e-10


class Posterior:
    def __init__(self, x: Floats, y: Floats, groups: Ints, hyper: Floats, extra_noise: Floats | float = 0.0) -> None:
        self._scale = np.exp(-hyper[groups])
        self._x = x * self._scale
        self._signal, self.noise = np.exp(hyper[-2:])
        covariance = self._signal * matern(distances(self._x, self._x))
        self._whiten = lapack.dtrtri(_cholesky(covariance, self.noise + extra_noise), lower=1)[0]
        self._weights = self._whiten.T @ (self._whiten @ y)

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of the function, without its noise."""
        cross = self._signal * matern(distances(x * self._scale, self._x))
        explained = blas.dtrmm(1.0, self._whiten, cross.T, lower=1)
        variance = self._signal - np.einsum("ij,ij->j", explained, explained)
        return cross @ self._weights, np.maximum(variance, 1e-14)


def distances(a: Floats, b: Floats) -> Floats:
    squares = a @ (-2 * b.T)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def matern(distance: Floats) -> Floats:
    scaled = math.sqrt(5) * distance
    return (1 + scaled * (1 + scaled / 3)) * np.exp(-scaled)


def log_likelihood(hyper: Floats, x: Floats, y: Floats, groups: Ints) -> tuple[float, Floats]:
    """The log marginal likelihood, and its gradient."""
    signal, noise = np.exp(hyper[-2:])
    x = x * np.exp(-hyper[groups])
    scaled = math.sqrt(5) * distances(x, x)
    decay = signal * np.exp(-scaled)
    covariance = (1 + scaled * (1 + scaled / 3)) * decay
    factor = _cholesky(covariance, noise)
    whiten = lapack.dtrtri(factor, lower=1)[0]
    inverse = whiten.T @ whiten
    weights = inverse @ y
    value = -0.5 * y @ weights - np.log(factor.diagonal()).sum() - len(y) / 2 * math.log(2 * math.pi)

    slope = weights[:, None] * weights - inverse  # twice the derivative by the covariance
    by_distance = slope * (1 + scaled) * decay
    by_feature = 5 / 3 * (by_distance.sum(axis=1) @ x**2 - np.einsum("ij,ij->j", x, by_distance @ x))
    by_variance = [np.vdot(slope, covariance) / 2, noise * slope.trace() / 2]
    return value, np.concatenate([np.bincount(groups, by_feature, len(hyper) - 2), by_variance])


def fit(x: Floats, y: Floats, groups: Ints, centre: Floats, spread: Floats) -> Floats:
    """The most probable hyperparameters under independent normal priors."""

    def cost(steps: Floats) -> tuple[float, Floats]:
        value, gradient = log_likelihood(centre + spread * steps, x, y, groups)
        return steps @ steps / 2 - value, steps - spread * gradient

    bounds = [(-6, 6)] * len(centre)
    options = {"maxfun": 25, "ftol": 1e-3}
    return centre + spread * minimize(cost, 0 * centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def log_expected_improvement(mean: Floats, variance: Floats, best: float) -> Floats:
    """Below `best`. As a logarithm it still ranks candidates where the improvement itself underflows."""
    deviation = np.sqrt(variance)
    z = np.maximum((best - mean) / deviation, -1e6)
    low, high = np.minimum(z, 0), np.maximum(z, 0)
    tail = np.log1p(low * math.sqrt(math.pi / 2) * erfcx(-low / math.sqrt(2))) - low**2 / 2
    body = np.log(np.exp(-(high**2) / 2) + high * ndtr(high) * math.sqrt(2 * math.pi))
    return np.log(deviation / math.sqrt(2 * math.pi)) + np.where(z < 0, tail, body)


def _cholesky(covariance: Floats, noise: Floats | float) -> Floats:
    jitter = _JITTER
    while True:
        noisy = covariance.copy()
        noisy.flat[:: len(noisy) + 1] += noise + jitter
        factor, failed = lapack.dpotrf(noisy.T, lower=1, overwrite_a=1)
        if not failed:
            return factor
        jitter *= 100
