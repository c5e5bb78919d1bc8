"""Lets a user's code start processes as it would in a plain script."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any

import cloudpickle

from hpsearch.util.streams import flush_output

_script: dict[str, Any] = {}  # the global variables of the objective's function
_parent_handlers: list[Any] = []  # of SIGTERM: those that a forked child must not inherit
_forking = threading.local()


def allow_children() -> None:
    """Call once in a process that Ray started, before any code of the user's. It cannot be undone."""
    _register_fork_hooks()
    _parent_handlers.append(signal.getsignal(signal.SIGTERM))
    ForkingPickler.reducer_override = _reduce_by_value  # type: ignore[method-assign]


@contextmanager
def default_sigterm_in_children(handler: Any) -> Iterator[None]:
    """A child that is forked in the block, while this is SIGTERM's handler, is simply ended by that signal."""
    _register_fork_hooks()
    _parent_handlers.append(handler)
    try:
        yield
    finally:
        _parent_handlers.remove(handler)


def remember_script(function: Any) -> None:
    """A forked child then uses its own copies of the script's functions, which share their global variables."""
    global _script
    _script = getattr(function, "__globals__", {})


@cache
def _register_fork_hooks() -> None:
    """Python cannot remove them, so they do nothing unless one of `_parent_handlers` is installed."""

    # SIGTERM is blocked across the fork: Python drops a signal that reaches a child before its hooks have run,
    # and a `multiprocessing` pool would then wait for ever for that child to end.
    def block() -> None:
        _forking.mask = None
        if signal.getsignal(signal.SIGTERM) in _parent_handlers:
            _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def unblock() -> None:
        if _forking.mask is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)

    def reset_handler() -> None:
        if _forking.mask is not None:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=reset_handler)


def _reduce_by_value(self: Any, item: Any) -> Any:
    """`multiprocessing` would send only the name of what the user's script defines, but here `__main__` is Ray's."""
    if isinstance(item, FunctionType | type) and item.__module__ == "__main__":
        name = next((name for name, value in list(_script.items()) if value is item), "")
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
            os._exit(status)  # the usual way out would run the parent's clean-up, such as leaving Ray
