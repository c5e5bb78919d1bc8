"""The traced training and validation steps. They are stateless, so trials can share them."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from hpsearch.models.builtin.training import NORM_MOMENTUM
from hpsearch.models.vgg.forward import ForwardPass, forward, unpack
from hpsearch.models.vgg.network import Network
from hpsearch.objectives.timing import stopwatch

KEPT_NETWORKS = 16


class Traced:
    """A function of tensors that is traced by its first call, for every batch size at once."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._graph: Callable[..., Any] | None = None

    def __call__(self, *batch: tf.Tensor, **fixed: tf.Tensor) -> Any:
        """The first axis of the positional arguments may differ between calls."""
        if self._graph is not None:
            return self._graph(*batch, **fixed)
        with stopwatch.timing("tracing"):  # with the first run, in which TensorFlow builds its kernels
            self._graph = tf.function(self._function, autograph=False).get_concrete_function(
                *(tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype) for tensor in batch),
                **{name: tf.TensorSpec.from_tensor(tensor) for name, tensor in fixed.items()},
            )
            return self._graph(*batch, **fixed)


@functools.lru_cache(KEPT_NETWORKS)
def training_step(network: Network, bfloat16: bool, penalised: bool) -> Traced:
    """Gives the gradient of the mean loss, the new moving statistics, and `totals` with this batch's added.

    `rates` are dropout, L1 and L2; `count` is the number of this step in its training, from 1.
    """

    def step(
        images: tf.Tensor,
        labels: tf.Tensor,
        weights: tf.Tensor,
        statistics: tf.Tensor,
        totals: tf.Tensor,
        rates: tf.Tensor,
        class_weights: tf.Tensor,
        seed: tf.Tensor,
        count: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        dropout, l1, l2 = tf.unstack(rates)
        run = ForwardPass(bfloat16, True, dropout, seed)
        parts = unpack(network, weights, True)
        logits = forward(network, images, parts, unpack(network, statistics, False), run)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits) * tf.gather(class_weights, labels)
        if penalised:
            kernels = [part for part, weight in zip(parts, network.layout(True), strict=True) if weight.fill is None]
            losses += l1 * tf.add_n([tf.reduce_sum(tf.abs(kernel)) for kernel in kernels])
            losses += 2 * l2 * tf.add_n([tf.nn.l2_loss(kernel) for kernel in kernels])
        (gradient,) = tf.gradients(tf.reduce_mean(losses), weights)
        if run.moments:
            # Adam's bias correction. Without it, the initial statistics would spoil early validations.
            share = (1 - NORM_MOMENTUM) / (1 - NORM_MOMENTUM**count)
            statistics += share * (tf.concat(run.moments, 0) - statistics)
        return gradient, statistics, totals + _totals(losses, _hits(logits, labels))

    return Traced(step)


@functools.lru_cache(KEPT_NETWORKS)
def validation_step(network: Network) -> Traced:
    """Gives `totals` with this batch's added, and which of its images were classified correctly."""

    def step(
        images: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor, statistics: tf.Tensor, totals: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        values = unpack(network, weights, True), unpack(network, statistics, False)
        logits = forward(network, tf.cast(images, tf.float32), *values, ForwardPass())
        hits = _hits(logits, labels)
        return totals + _totals(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits), hits), hits

    return Traced(step)


def warp(images: tf.Tensor, warps: tf.Tensor) -> tf.Tensor:
    """`builtin.augment.warp`, as one op."""
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(images, tf.float32),
        transforms=tf.pad(tf.reshape(warps, (-1, 6)), ((0, 0), (0, 2))),
        output_shape=images.shape[1:3],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )


def _hits(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.equal(tf.argmax(logits, 1, tf.int32), labels), tf.float32)


def _totals(losses: tf.Tensor, hits: tf.Tensor) -> tf.Tensor:
    """The summed loss and the number of right answers."""
    return tf.cast(tf.stack([tf.reduce_sum(losses), tf.reduce_sum(hits)]), tf.float64)
