"""Light and heavy augmentation, as in the thesis (docs/thesis.md), done as one affine warp of each image."""

import numpy as np
import tensorflow as tf

SHEAR_DEGREES = 0.2
ZOOM = 0.2
HEAVY_ROTATION_DEGREES = 40
HEAVY_SHIFT = 0.2


def draw_warps(kind: str, count: int, size: int, random: np.random.Generator) -> np.ndarray:
    """[count, 2, 3]: for each image, the map from an output pixel's (column, row, 1) to its place in the input."""

    def within(limit: float, *shape: int) -> np.ndarray:
        return random.uniform(-limit, limit, (count, *shape))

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


def warp(images: tf.Tensor, warps: tf.Tensor) -> tf.Tensor:
    """Bilinear, with the nearest pixel beyond the edges."""
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(images, tf.float32),
        transforms=tf.pad(tf.reshape(warps, (-1, 6)), ((0, 0), (0, 2))),
        output_shape=images.shape[1:3],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )
