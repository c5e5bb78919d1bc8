"""The VGG's forward pass in the TensorFlow ops that are fastest on a CPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import tensorflow as tf

from hpsearch.models.builtin import flat
from hpsearch.models.vgg import network as layers
from hpsearch.models.vgg.convolution import convolve
from hpsearch.models.vgg.network import NORM_EPSILON, Layer, Network

FUSED_NORM_CHANNELS = 8  # oneDNN's fused batch norm is several times slower unless the channels are a multiple of this

# TensorFlow's own gradients take the exponential again, in up to seven passes over the input.
tf.RegisterGradient("EluFromOutput")(lambda op, dy: tf.raw_ops.EluGrad(gradients=dy, outputs=op.outputs[0]))
tf.RegisterGradient("SeluFromOutput")(lambda op, dy: tf.raw_ops.SeluGrad(gradients=dy, outputs=op.outputs[0]))


@dataclass
class ForwardPass:
    """What one forward pass tells its layers, and what they hand back."""

    bfloat16: bool = False
    training: bool = False
    dropout: tf.Tensor = None
    seed: tf.Tensor = None
    moments: list[tf.Tensor] = field(default_factory=list)  # the batch's means and variances, in `statistics` order


def unpack(network: Network, vector: tf.Tensor, trainable: bool) -> list[tf.Tensor]:
    return flat.unpack(vector, [weight.shape for weight in network.layout(trainable)])


def forward(
    network: Network, x: tf.Tensor, weights: list[tf.Tensor], statistics: list[tf.Tensor], run: ForwardPass
) -> tf.Tensor:
    """From pixels to logits, on unpacked values."""
    values = {True: iter(weights), False: iter(statistics)}
    for layer in network.layers():
        x = apply(layer, x, [next(values[weight.trainable]) for weight in layer.weights()], run)
    return x


def apply(layer: Layer, x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
    match layer:
        case layers.Rescale():
            return x * (1 / 255)
        case layers.Convolution():
            return convolve(x, weights[0], weights[1], run.bfloat16)
        case layers.Dense():
            return tf.nn.bias_add(tf.matmul(x, weights[0]), weights[1])
        case layers.Activation(name):
            with x.graph.gradient_override_map({"Elu": "EluFromOutput", "Selu": "SeluFromOutput"}):
                return getattr(tf.nn, name)(x)
        case layers.PRelu():
            return tf.nn.relu(x) - weights[0] * tf.nn.relu(-x)
        case layers.BatchNorm(channels):
            return (_norm_by_rows if channels % FUSED_NORM_CHANNELS else _fused_norm)(x, weights, run)
        case layers.Pool(kind):
            return (tf.nn.max_pool2d if kind == "max" else tf.nn.avg_pool2d)(x, 2, 2, "SAME")
        case layers.Flatten():
            return tf.reshape(x, (-1, math.prod(x.shape[1:])))
        case layers.Dropout(number):
            if not run.training:
                return x
            kept = tf.random.stateless_uniform(tf.shape(x), run.seed + number) >= run.dropout
            return x * (tf.cast(kept, tf.float32) / (1 - run.dropout))
    raise NotImplementedError(layer)


def _fused_norm(x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
    y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        x, *weights[: 2 if run.training else 4], epsilon=NORM_EPSILON, is_training=run.training
    )
    if run.training:
        # The fused op divides the variance by n - 1, and Keras by n.
        count = tf.cast(tf.size(x, tf.int64), tf.float32) / x.shape[-1]
        run.moments += [mean, variance * (1 - 1 / count)]
    return y


def _norm_by_rows(x: tf.Tensor, weights: Sequence[tf.Tensor], run: ForwardPass) -> tf.Tensor:
    """Batch norm in plain ops. Width and channels are merged, since ops are slow along a short last axis."""
    _, side, _, channels = x.shape
    scale, offset, mean, variance = weights

    def average(rows: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.reshape(tf.reduce_mean(rows, 0), (side, channels)), 0)

    rows = tf.reshape(x, (-1, side * channels))
    if run.training:
        mean = average(rows)
    rows = tf.nn.bias_add(rows, tf.tile(-mean, [side]))
    if run.training:
        variance = average(rows * rows)
        run.moments += [mean, variance]
    rows *= tf.tile(scale * tf.math.rsqrt(variance + NORM_EPSILON), [side])
    return tf.reshape(tf.nn.bias_add(rows, tf.tile(offset, [side])), (-1, side, side, channels))
