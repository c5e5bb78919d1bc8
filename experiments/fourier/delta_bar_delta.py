"""Extended Delta-Bar-Delta and plain momentum. Each yields the error and the weights of one epoch after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

ErrorAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]
Epochs = Iterator[tuple[float, np.ndarray]]


def plain_momentum(measure: ErrorAndGradient, weights: np.ndarray, rate: float, momentum: float) -> Epochs:
    step = np.zeros_like(weights)
    while True:
        error, gradient = measure(weights)
        yield error, weights
        step = momentum * step - rate * gradient
        weights = weights + step


@dataclass(frozen=True)
class Rule:
    """How each weight's rate, or its momentum, changes. The paper's symbols are beside the constants."""

    start: float
    gain: float  # kappa: added while the gradient keeps its sign
    damping: float  # gamma: a steep gradient gains less
    cut: float  # phi: the share lost when the sign changes
    cap: float

    def adapt(self, values: np.ndarray, trend: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        agreement = trend * gradient
        raised = (agreement > 0) * self.gain * np.exp(-self.damping * np.abs(trend))
        return np.minimum(values + raised - (agreement < 0) * self.cut * values, self.cap)


def extended_delta_bar_delta(
    measure: ErrorAndGradient, weights: np.ndarray, rate: Rule, momentum: Rule, memory: float, tolerance: float
) -> Epochs:
    """`memory` (theta) smooths the gradients into a trend. An error above `tolerance` times the best is undone."""
    rates, momenta = np.full_like(weights, rate.start), np.full_like(weights, momentum.start)
    step = trend = np.zeros_like(weights)
    best = np.inf, weights, trend
    while True:
        error, gradient = measure(weights)
        yield error, weights
        if error < best[0]:
            best = error, weights, gradient
        elif error > tolerance * best[0]:
            _, weights, gradient = best
            rates, momenta = rates * (1 - rate.cut), momenta * (1 - momentum.cut)
            step = trend = np.zeros_like(weights)
        rates, momenta = rate.adapt(rates, trend, gradient), momentum.adapt(momenta, trend, gradient)
        trend = memory * trend + (1 - memory) * gradient
        step = momenta * step - rates * gradient
        weights = weights + step
