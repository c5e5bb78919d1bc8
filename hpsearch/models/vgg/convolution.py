"""A "same" convolution with its bias, done in the cheapest way for its shape."""

import os
from pathlib import Path

import tensorflow as tf

from hpsearch.models.vgg.spectrum import fourier_transforms

SMALL_SIDE = 8  # on larger feature maps, the Fourier transform costs more than it saves


def cpu_has_bfloat16() -> bool:
    """Whether the CPU has AVX-512 BF16, and oneDNN is on to use it. Emulated, bfloat16 is slower than float32."""
    about = Path("/proc/cpuinfo")
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and about.exists() and "avx512_bf16" in about.read_text()


def convolve(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, bfloat16: bool) -> tf.Tensor:
    """Takes and gives float32: on a CPU, the other ops lose more in bfloat16 than the casts cost."""
    dtype = tf.bfloat16 if bfloat16 else tf.float32
    x, kernel = tf.cast(x, dtype), tf.cast(kernel, dtype)
    if x.shape[1] <= SMALL_SIDE and kernel.shape[0] > 1:
        return tf.nn.bias_add(tf.cast(_by_fourier(x, kernel), tf.float32), bias)
    y = tf.nn.conv2d(x, kernel, 1, "SAME")
    return tf.cast(tf.nn.bias_add(y, tf.cast(bias, dtype)), tf.float32)  # oneDNN fuses the bias, forward and backward


def _by_fourier(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    side, (taps, _, inputs, outputs) = x.shape[1], kernel.shape
    of_map, of_kernel, inverse = (tf.constant(matrix, x.dtype) for matrix in fourier_transforms(side, taps))
    count = of_map.shape[0]
    x = of_map @ tf.reshape(tf.transpose(x, (1, 2, 0, 3)), (side * side, -1))
    kernel = of_kernel @ tf.reshape(kernel, (taps * taps, -1))
    y = tf.reshape(x, (count, -1, inputs)) @ tf.reshape(kernel, (count, inputs, outputs))
    y = inverse @ tf.reshape(y, (count, -1))
    return tf.transpose(tf.reshape(y, (side, side, -1, outputs)), (2, 0, 1, 3))
