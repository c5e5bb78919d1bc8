"""A "same" convolution of a small square feature map, as elementwise products in a real Fourier basis.

An 8×8 map under a 3×3 kernel takes 121 products for each pair of channels, where direct convolution takes 576.
"""

import functools
from typing import NamedTuple

import numpy as np


class Transforms(NamedTuple):
    """The convolution of a flattened `map` and `kernel` is `inverse @ ((of_map @ map) * (of_kernel @ kernel))`."""

    of_map: np.ndarray  # [component, pixel]
    of_kernel: np.ndarray  # [component, tap]
    inverse: np.ndarray  # [pixel, component]


@functools.cache
def fourier_transforms(side: int, taps: int) -> Transforms:
    """The convolution theorem, with three real products for each conjugate pair of frequencies.

    Over three phases p that are 120° apart, cos(a + p)·cos(b + p)·cos(c + p) sums to ¾·cos(a + b + c). Winograd's
    transform takes about as many products, but this one has no large entries to magnify rounding errors, and is safe
    in bfloat16.
    """
    period = side + min(taps // 2, side - 1)  # the convolution is circular, so opposite edges share their padding
    frequencies = _grid(period).T
    own, conjugate = np.arange(period**2), (-frequencies % period) @ (period, 1)
    single, paired = frequencies[conjugate == own], frequencies[conjugate > own]
    turns = np.concatenate([single, paired.repeat(3, axis=0)]) / period
    phases = np.concatenate([np.zeros(len(single)), np.arange(3 * len(paired)) % 3 / 3])[:, None]
    weights = np.repeat([1, 8 / 3], [len(single), 3 * len(paired)])[:, None] / period**2

    def cosines(places: np.ndarray) -> np.ndarray:
        return np.cos(2 * np.pi * (phases + turns @ places))

    offsets = _grid(taps) - (taps - 1) // 2
    in_reach = (abs(offsets) < side).all(axis=0)  # the other taps only ever meet padding
    return Transforms(cosines(_grid(side)), cosines(-offsets) * in_reach * weights, cosines(-_grid(side)).T)


def _grid(side: int) -> np.ndarray:
    return np.indices((side, side)).reshape(2, -1)
