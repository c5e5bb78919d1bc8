"""Imports Keras, which imports its back end."""

import importlib

from hpsearch.errors import InputError
from hpsearch.util.importing import import_for_good

BACKENDS = ("tensorflow", "jax", "torch")


def import_keras(for_good: bool = False, without: tuple[str, ...] = ()) -> None:
    """`for_good` and `without` are for a process that is ours: see `import_for_good`."""
    try:
        if for_good:
            import_for_good("keras", without)
        importlib.import_module("keras")
    except ModuleNotFoundError as error:
        if (missing := str(error.name).partition(".")[0]) not in BACKENDS:
            raise
        raise InputError(
            f"Keras's back end, {missing}, is not installed; install it, or set KERAS_BACKEND to one that is "
            f"({', '.join(BACKENDS)})"
        ) from None
