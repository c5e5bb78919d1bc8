"""A "same" convolution of a small square map as a few products, one for each wave of a Fourier transform.

An 8×8 map under a 3×3 kernel takes 121 products for each pair of channels, where sliding the kernel takes 576.
"""

import functools
from typing import NamedTuple

import numpy as np


class Waves(NamedTuple):
    """The convolution of `map` with `kernel`, both flattened, is `back @ ((of_map @ map) * (of_kernel @ kernel))`."""

    of_map: np.ndarray  # [wave, pixel]
    of_kernel: np.ndarray  # [wave, tap]
    back: np.ndarray  # [pixel, wave]


@functools.cache
def waves(side: int, taps: int) -> Waves:
    """Over three phases p a third of a turn apart, cos(a + p)·cos(b + p)·cos(c + p) sums to ¾·cos(a + b + c).

    So a frequency and its mirror image take three real products. Winograd's transform takes about as many, but
    this one has no large entries to magnify rounding errors, and is safe in bfloat16.
    """
    period = side + min(taps // 2, side - 1)  # opposite edges share their padding
    frequencies = _grid(period).T
    own, mirror = np.arange(period**2), (-frequencies % period) @ (period, 1)
    single, paired = frequencies[mirror == own], frequencies[mirror > own]
    turns = np.concatenate([single, paired.repeat(3, axis=0)]) / period
    phases = np.concatenate([np.zeros(len(single)), np.arange(3 * len(paired)) % 3 / 3])[:, None]
    weights = np.repeat([1, 8 / 3], [len(single), 3 * len(paired)])[:, None] / period**2

    def wave(places: np.ndarray) -> np.ndarray:
        return np.cos(2 * np.pi * (phases + turns @ places))

    offsets = _grid(taps) - (taps - 1) // 2
    in_reach = (abs(offsets) < side).all(axis=0)  # the other taps only ever meet padding
    return Waves(wave(_grid(side)), wave(-offsets) * in_reach * weights, wave(-_grid(side)).T)


def _grid(side: int) -> np.ndarray:
    return np.indices((side, side)).reshape(2, -1)
