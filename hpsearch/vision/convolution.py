"""A "same" convolution with its bias, done in the cheapest way for its shape and the device."""

import numpy as np
import tensorflow as tf

from hpsearch.vision.device import Device

MATRIX_SIDE = 2  # beyond this, spreading the kernel over a matrix costs more than the padding does
SMALL_SIDE = 4


def convolve(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, device: Device) -> tf.Tensor:
    """Takes and gives float32: on a CPU, the other ops lose more in bfloat16 than the casts cost."""
    side, taps = x.shape[1], kernel.shape[0]
    dtype = tf.bfloat16 if device.bfloat16 else tf.float32
    if not device.gpu and side <= MATRIX_SIDE and taps >= 2 * side - 1:
        return tf.nn.bias_add(_as_matrix(x, kernel, dtype), bias)
    small = not device.gpu and side <= max(SMALL_SIDE, taps)
    with x.graph.gradient_override_map({"Conv2D": "SmallMapConv2D"} if small else {}):
        y = tf.nn.conv2d(tf.cast(x, dtype), tf.cast(kernel, dtype), 1, "SAME")
    if small:
        return tf.nn.bias_add(tf.cast(y, tf.float32), bias)
    return tf.cast(tf.nn.bias_add(y, tf.cast(bias, dtype)), tf.float32)  # oneDNN fuses this bias, both ways


def _as_matrix(x: tf.Tensor, kernel: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """On a map so small that each pixel sees all the others, one matrix product does it with no padding."""
    side, (taps, _, inputs, outputs) = x.shape[1], kernel.shape
    pixels = side * side
    row, column = np.divmod(np.arange(pixels), side)
    centre = (taps - 1) // 2
    tap = (row[:, None] - row + centre) * taps + column[:, None] - column + centre  # [from pixel, to pixel]
    rows = tap[:, None, :] * inputs + np.arange(inputs)[:, None]
    matrix = tf.reshape(tf.gather(tf.reshape(kernel, (-1, outputs)), rows.ravel()), (pixels * inputs, -1))
    y = tf.matmul(tf.cast(tf.reshape(x, (-1, pixels * inputs)), dtype), tf.cast(matrix, dtype))
    return tf.reshape(tf.cast(y, tf.float32), (-1, side, side, outputs))


@tf.RegisterGradient("SmallMapConv2D")
def _small_map_gradients(op: tf.Operation, dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The kernel's gradient is itself a convolution, with batch and channels swapped.

    On small maps that takes half the time of oneDNN's own kernel in bfloat16, and far less still with only AVX2.
    """
    x, kernel = op.inputs
    taps = kernel.shape[0]
    padding = [(taps - 1) // 2, taps // 2]
    swapped = tf.transpose(x, (3, 1, 2, 0)), tf.transpose(dy, (1, 2, 0, 3))
    dkernel = tf.nn.conv2d(*swapped, 1, [[0, 0], padding, padding, [0, 0]])
    return tf.nn.conv2d_transpose(dy, kernel, tf.shape(x), 1), tf.transpose(dkernel, (1, 2, 0, 3))
