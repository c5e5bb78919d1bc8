"""Imports a large library quickly, on a worker that will keep it to its end."""

import gc
import importlib
import sys


def import_for_good(name: str, without: tuple[str, ...] = ()) -> None:
    """`without` names optional dependencies that it should take for absent; they can still be imported later."""
    if name in sys.modules:
        return
    hidden = dict.fromkeys(other for other in without if other not in sys.modules)
    sys.modules.update(hidden)  # type: ignore[arg-type]  # None makes an import fail
    gc.disable()  # it would go over the growing heap again and again: a quarter of TensorFlow's import
    try:
        importlib.import_module(name)
    finally:
        for other in hidden:
            del sys.modules[other]
        gc.freeze()
        gc.enable()
