"""Weight averaging over an epoch (Polyak). It removes the noise of a high learning rate, as if the rate had decayed."""

import tensorflow as tf


class EpochMean:
    """Step n counts in proportion to n², so that the mean lags little behind a network that is still improving."""

    def __init__(self, steps: int, *like: tf.Tensor) -> None:
        self._total = sum(step**2 for step in range(1, steps + 1))
        self.values = [tf.Variable(tf.zeros_like(vector)) for vector in like]

    def add(self, step: int, *vectors: tf.Tensor) -> None:
        for mean, vector in zip(self.values, vectors, strict=True):
            # Used as an in-place axpy: mean -= alpha * vector, in one pass.
            tf.raw_ops.ResourceApplyGradientDescent(var=mean.handle, alpha=-(step**2) / self._total, delta=vector)
