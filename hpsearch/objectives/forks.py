"""Lets a user's code start processes as it would in a plain script."""

import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any

import cloudpickle

from hpsearch.util.streams import flush_output

_script: dict[str, Any] = {}  # the names of the user's script, as far as they came to this worker


def allow_children() -> None:
    """Call once on a worker, before any code of the user's."""
    rays = signal.getsignal(signal.SIGTERM)

    def forget_rays_handler() -> None:
        if signal.getsignal(signal.SIGTERM) is rays:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    os.register_at_fork(after_in_child=forget_rays_handler)
    # Held back until then: Python drops a signal that reaches a child sooner, and a pool would wait for ever to end it.
    hold, release = (
        partial(signal.pthread_sigmask, how, [signal.SIGTERM]) for how in (signal.SIG_BLOCK, signal.SIG_UNBLOCK)
    )
    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=release)
    ForkingPickler.reducer_override = _reduce_by_value  # type: ignore[method-assign]


def remember_script(function: Any) -> None:
    """A forked child then uses its own copies of the script's functions, which share their global variables."""
    _script.update(getattr(function, "__globals__", {}))


def _reduce_by_value(self: Any, item: Any) -> Any:
    """`multiprocessing` would send only the name of what the user's script defines, but here `__main__` is Ray's."""
    if isinstance(item, FunctionType | type) and item.__module__ == "__main__":
        name = next((name for name, value in _script.items() if value is item), "")
        return _inherited_or_loaded, (name, cloudpickle.dumps(item))
    return NotImplemented


def _inherited_or_loaded(name: str, pickled: bytes) -> Any:
    return _script.get(name) or cloudpickle.loads(pickled)


@contextmanager
def ending_forks() -> Iterator[None]:
    """A child that was forked in the block ends as it leaves it, with the status that a script would have."""
    parent, status = os.getpid(), 1
    try:
        yield
        status = 0
    except BaseException as error:
        if os.getpid() == parent:
            raise
        if not isinstance(error, SystemExit):
            traceback.print_exc()
        elif isinstance(error.code, int | None):
            status = error.code or 0
        else:
            print(error.code, file=sys.stderr)
        traceback.clear_frames(error.__traceback__)  # which closes the files that it left open
    finally:
        if os.getpid() != parent:
            flush_output()
            os._exit(status)  # the usual way out would shut down the parent's connection to Ray
