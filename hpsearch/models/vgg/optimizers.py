"""Keras's optimisers at their default settings, each as one fused update of all the weights."""

import numpy as np
import tensorflow as tf

from hpsearch.models.builtin.schedule import nadam_momentum, nadam_product

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7
# The initial value of each of an optimiser's slot variables.
SLOTS = {"sgd": (0,), "nesterov": (0,), "adagrad": (0.1,)} | dict.fromkeys(
    ("adadelta", "rmsprop", "adam", "adamax", "nadam"), (0, 0)
)


def initial_slots(optimizer: str, weights: int) -> np.ndarray:
    return np.repeat(np.array(SLOTS[optimizer], np.float32)[:, None], weights, axis=1)


def update(
    optimizer: str,
    weights: tf.Variable,
    slots: list[tf.Variable],
    gradient: tf.Tensor,
    rate: float,
    momentum: float,
    step: int,
) -> None:
    """Take step number `step`, counted from 1."""
    ops, first, last = tf.raw_ops, slots[0].handle, slots[-1].handle
    common = {"var": weights.handle, "grad": gradient, "lr": rate}
    moments = {"m": first, "v": last, "beta1": BETA_1, "beta2": BETA_2, "epsilon": EPSILON, "beta1_power": BETA_1**step}
    match optimizer:
        case "sgd" | "nesterov":
            ops.ResourceApplyKerasMomentum(**common, accum=first, momentum=momentum, use_nesterov=optimizer != "sgd")
        case "adagrad":
            ops.ResourceApplyAdagrad(**common, accum=first)
        case "adadelta":
            ops.ResourceApplyAdadelta(**common, accum=first, accum_update=last, rho=0.95, epsilon=EPSILON)
        case "rmsprop":
            ops.ResourceApplyRMSProp(**common, ms=first, mom=last, rho=0.9, momentum=0.0, epsilon=EPSILON)
        case "adam":
            ops.ResourceApplyAdam(**common, **moments, beta2_power=BETA_2**step)
        case "adamax":
            ops.ResourceApplyAdaMax(**common, **moments)
        case "nadam":
            _nadam(weights, slots[0], slots[1], gradient, rate, step)


def _nadam(
    weights: tf.Variable, mean: tf.Variable, square: tf.Variable, gradient: tf.Tensor, rate: float, step: int
) -> None:
    """TensorFlow's fused Nadam lacks Keras's momentum schedule, so this one is written out."""
    product, momentum = nadam_product(step), nadam_momentum
    ahead = rate * momentum(step + 1) / (1 - product * momentum(step + 1))
    now = rate * (1 - momentum(step)) / (1 - product)
    mean.assign_add((gradient - mean) * (1 - BETA_1))
    square.assign_add((tf.square(gradient) - square) * (1 - BETA_2))
    weights.assign_sub((ahead * mean + now * gradient) / (tf.sqrt(square / (1 - BETA_2**step)) + EPSILON))
