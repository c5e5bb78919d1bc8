"""A "same" convolution with its bias, done in the cheapest way for its shape and the device."""

import numpy as np
import tensorflow as tf

from hpsearch.vision.device import Device


def convolve(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, device: Device) -> tf.Tensor:
    """Takes and gives float32: on a CPU, every other op is slower in bfloat16 than the casts are."""
    side, taps = x.shape[1], kernel.shape[0]
    if not device.gpu and side <= 2 and taps >= 2 * side - 1:
        return _as_matrix(x, kernel, bias)
    if device.bfloat16:
        x, kernel, bias = (tf.cast(tensor, tf.bfloat16) for tensor in (x, kernel, bias))
    return tf.cast(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias), tf.float32)


def _as_matrix(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """On a map so small that each pixel sees all the others, one matrix product does it with no padding."""
    side, (taps, _, inputs, outputs) = x.shape[1], kernel.shape
    pixels = side * side
    row, column = np.divmod(np.arange(pixels), side)
    centre = (taps - 1) // 2
    tap = (row[:, None] - row + centre) * taps + column[:, None] - column + centre  # [from pixel, to pixel]
    rows = tap[:, None, :] * inputs + np.arange(inputs)[:, None]
    matrix = tf.gather(tf.reshape(kernel, (-1, outputs)), rows.ravel())
    y = tf.matmul(tf.reshape(x, (-1, pixels * inputs)), tf.reshape(matrix, (pixels * inputs, pixels * outputs)))
    return tf.nn.bias_add(tf.reshape(y, (-1, side, side, outputs)), bias)
