"""The built-in VGG's parameters: their defaults, their valid values and the default search space."""

import math
from collections.abc import Callable
from typing import Any

from hpsearch.errors import InputError, unknown
from hpsearch.images.balance import BALANCED_METRIC
from hpsearch.space.values import Config, is_number, label

DEFAULTS: Config = {
    "depth": 11,
    "filters": 16,
    "kernel": 3,
    "dense": 128,
    "dropout": 0.1,
    "batch_norm": True,
    "activation": "relu",
    "optimizer": "adam",
    "learning_rate": 0.002,
    "momentum": 0.9,
    "batch_size": 64,
    "augmentation": "none",
    "l1": 0.0,
    "l2": 0.0,
    "initializer": "glorot_uniform",
    "pooling": "max",
    "schedule": "cosine_averaged",
    "patience": None,
}
REAL = frozenset({"dropout", "learning_rate", "momentum", "l1", "l2"})
METRICS = ("loss", "accuracy", "val_loss", "val_accuracy", BALANCED_METRIC, "learning_rate", "weights")

NAMES = {
    "activation": ("relu", "leaky_relu", "prelu", "elu", "selu", "sigmoid", "tanh"),
    "optimizer": ("sgd", "nesterov", "adagrad", "adadelta", "rmsprop", "adam", "adamax", "nadam"),
    "augmentation": ("none", "light", "heavy"),
    "initializer": (
        *(f"{scale}_{shape}" for scale in ("glorot", "he", "lecun") for shape in ("uniform", "normal")),
        "random_uniform",
        "random_normal",
        "truncated_normal",
        "orthogonal",
        "variance_scaling",
        "zeros",
        "ones",
    ),
    "pooling": ("max", "average"),
    "schedule": ("constant", "plateau", "cosine", "cosine_averaged"),
}


def _is_count(value: Any) -> bool:
    return is_number(value) and isinstance(value, int) and value >= 1


_Rule = tuple[str, Callable[[Any], bool]]
_COUNT: _Rule = ("a whole number of at least 1", _is_count)
_SHARE: _Rule = ("a number from 0 to below 1", lambda value: is_number(value) and 0 <= value < 1)
_PENALTY: _Rule = ("a number of at least 0", lambda value: is_number(value) and 0 <= value < math.inf)
_RULES: dict[str, _Rule] = {
    "depth": ("11, 13, 16 or 19", lambda value: _is_count(value) and value in (11, 13, 16, 19)),
    "filters": _COUNT,
    "kernel": _COUNT,
    "dense": _COUNT,
    "dropout": _SHARE,
    "batch_norm": ("true or false", lambda value: isinstance(value, bool)),
    "learning_rate": ("a number above 0", lambda value: is_number(value) and 0 < value < math.inf),
    "momentum": _SHARE,
    "batch_size": _COUNT,
    "l1": _PENALTY,
    "l2": _PENALTY,
    "patience": ("a whole number of at least 1, or null", lambda value: value is None or _is_count(value)),
}


def check(name: str, value: Any) -> None:
    """Raise InputError unless the built-in parameter `name` can take `value`. The caller adds the place."""
    if name not in DEFAULTS:
        raise InputError(unknown("parameter", name, DEFAULTS))
    if name in NAMES:
        if value not in NAMES[name]:
            raise InputError(unknown(name, value, NAMES[name]))
        return
    expected, holds = _RULES[name]
    if not holds(value):
        raise InputError(f"expected {expected}, not {repr(value) if isinstance(value, str) else label(value)}")


def is_penalised(config: Config) -> bool:
    return bool(config["l1"] or config["l2"])


def default_space(gpu: bool, image_size: int | None = None) -> dict[str, Any]:
    """What is searched when a study lists no parameters, in the form of a study file."""
    batches, batch = [64, 128], DEFAULTS["batch_size"]
    if (image_size or 0) > 100:  # a worker's memory grows with the pixels in a batch
        batches, batch = ([32, 64] if gpu else [16, 32]), 32
    space: dict[str, dict[str, Any]] = {
        "filters": {"values": [16, 32, 64] if gpu else [8, 16]},
        "dense": {"values": [128, 512] if gpu else [128, 256]},
        "activation": {"values": ["relu", "elu"]},
        "optimizer": {"values": ["adam", "rmsprop", "sgd"]},
        "learning_rate": {"min": 3e-4, "max": 3e-2, "log": True},
        "batch_size": {"values": batches, "default": batch},
        "dropout": {"min": 0.0, "max": 0.5},
        "augmentation": {"values": ["none", "light"]},
    }
    if gpu:  # in the few epochs that a CPU affords, depth costs more than it gains
        space = {"depth": {"values": [11, 13, 16, 19]}} | space
    return {name: {"default": DEFAULTS[name]} | values for name, values in space.items()}


def default_epochs(train_images: int, gpu: bool) -> int:
    """Epochs of a full training: small sets need more of them, and can afford more."""
    shown, fewest, most = (300_000, 30, 100) if gpu else (35_000, 5, 60)
    return min(most, max(fewest, round(shown / train_images)))
