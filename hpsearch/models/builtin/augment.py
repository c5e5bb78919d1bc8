"""Light and heavy augmentation, as in the thesis (docs/thesis.md), done as one affine warp of each image."""

import numpy as np
from keras import ops

from hpsearch.models.backends import Tensor

SHEAR_DEGREES = 0.2
ZOOM = 0.2
HEAVY_ROTATION_DEGREES = 40
HEAVY_SHIFT = 0.2


def draw_warps(kind: str, count: int, size: int, random: np.random.Generator) -> np.ndarray:
    """[count, 2, 3]: for each image, the map from an output pixel's (column, row, 1) to its place in the input."""

    def within(limit: float, *shape: int) -> np.ndarray:
        return random.uniform(-limit, limit, (count, *shape))

    if kind == "none":
        return np.broadcast_to(np.eye(2, 3, dtype=np.float32), (count, 2, 3))
    heavy = kind == "heavy"
    angle = np.radians(within(HEAVY_ROTATION_DEGREES * heavy))
    sheared = angle + np.radians(within(SHEAR_DEGREES))
    zoom = 1 + within(ZOOM, 2)
    zoom[:, 0] *= random.choice((-1, 1), count)  # the horizontal flip
    linear = np.moveaxis(np.array([[np.cos(angle), -np.sin(sheared)], [np.sin(angle), np.cos(sheared)]]), -1, 0)
    linear = linear * zoom[:, None, :]
    centre = (size - 1) / 2
    offset = centre * (1 - linear.sum(axis=2)) + size * within(HEAVY_SHIFT * heavy, 2)
    return np.concatenate([linear, offset[:, :, None]], axis=2).astype(np.float32)


def warp(images: Tensor, warps: Tensor) -> Tensor:
    """Bilinear, with the nearest pixel beyond the edges. Keras's own warp is, on TensorFlow, one that XLA lacks."""
    _, side, _, channels = images.shape
    places = ops.arange(side, dtype="float32")

    def source(axis: int) -> tuple[Tensor, Tensor, Tensor]:
        """The two neighbours along this axis of each output pixel, and the share of the second."""
        across, down, offset = (warps[:, axis, term, None, None] for term in range(3))
        exact = ops.clip(across * places + down * places[:, None] + offset, 0, side - 1)
        low = ops.cast(exact, "int32")
        return low, ops.minimum(low + 1, side - 1), (exact - ops.cast(low, "float32"))[..., None]

    (left, right, rightness), (top, bottom, lowness) = source(0), source(1)
    pixels = ops.reshape(images, (-1, channels))
    starts = ops.arange(ops.shape(images)[0], dtype="int32")[:, None, None] * side**2

    def line(row: Tensor) -> Tensor:
        first, second = (ops.cast(ops.take(pixels, starts + row * side + x, axis=0), "float32") for x in (left, right))
        return first + (second - first) * rightness

    upper = line(top)
    return upper + (line(bottom) - upper) * lowness
