"""The settings of a process that a trial could leave behind, for the next trial or for the caller."""

import importlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ProcessSettings = dict[tuple[str, Any], Any]  # by kind and name; one that is not set is absent or None

_LISTS = ("path", "argv")  # of `sys`


class ProcessState:
    """The settings as they are now, to be restored later."""

    def __init__(self) -> None:
        self._saved = _read()
        self._lists = {name: getattr(sys, name) for name in _LISTS}  # other code may hold these very objects
        self.had_alarm = signal.getitimer(signal.ITIMER_REAL)[0] > 0
        self._importing = False

    def restore(self) -> ProcessSettings:
        """Returns the settings that it undid."""
        if not self.had_alarm:
            signal.alarm(0)
        found = _read()
        for name, original in self._lists.items():
            original[:] = getattr(sys, name)
            setattr(sys, name, original)
        apply_settings(_changes(found, self._saved))
        return _changes(self._saved, found)

    @contextmanager
    def keeping_imports(self) -> Iterator[None]:
        """`restore` keeps what a module sets when this thread imports it in the block: that code never runs again."""
        # Every kind of import goes through this function, and Python has no public hook for an import's end.
        machinery: Any = importlib._bootstrap
        load = machinery._find_and_load
        machinery._find_and_load = partial(self._load, threading.get_ident(), load)
        try:
            yield
        finally:
            machinery._find_and_load = load

    def _load(self, thread: int, load: Callable[..., Any], name: str, *arguments: Any) -> Any:
        if self._importing or name in sys.modules or threading.get_ident() != thread:
            return load(name, *arguments)
        before, self._importing = _read(), True
        try:
            return load(name, *arguments)
        finally:
            self._importing = False
            for key, value in _changes(before, _read()).items():
                self._saved[key] = _edited(self._saved[key], before[key], value) if isinstance(value, list) else value


def _edited(saved: list[Any], before: list[Any], after: list[Any]) -> list[Any]:
    """`saved`, with what an import added and removed, but without what the trial had changed before it."""
    edited = [item for item in after if item not in before or item in saved]
    return edited + [item for item in saved if item not in before and item not in after]


def _changes(old: ProcessSettings, new: ProcessSettings) -> ProcessSettings:
    return {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}


def _read() -> ProcessSettings:
    os.umask(mask := os.umask(0o077))  # it can be read only by setting it
    settings: ProcessSettings = {
        ("umask", None): mask,
        ("start method", None): multiprocessing.get_start_method(allow_none=True),
        ("recursion limit", None): sys.getrecursionlimit(),
        ("warnings", None): list(warnings.filters),
        ("logging.disable", None): logging.root.manager.disable,
        ("numpy errors", None): np.geterr(),
    }
    with suppress(FileNotFoundError):  # the trial has removed it
        settings["cwd", None] = Path.cwd()
    settings |= {("environ", name): value for name, value in os.environ.items()}
    if threading.current_thread() is threading.main_thread():  # no other can set them
        settings |= {("signal", number): signal.getsignal(number) for number in signal.Signals}
    settings |= {("list", name): list(getattr(sys, name)) for name in _LISTS}
    settings |= {("stream", name): getattr(sys, name) for name in ("stdin", "stdout", "stderr")}
    for logger in logging.root, *logging.root.manager.loggerDict.values():
        if isinstance(logger, logging.Logger) and (logger.handlers or logger.level):
            settings["logger", logger] = list(logger.handlers), logger.level
    return settings


def apply_settings(settings: ProcessSettings) -> None:
    for (kind, name), value in settings.items():
        _write(kind, name, value)


def _write(kind: str, name: Any, value: Any) -> None:
    match kind:
        case "umask":
            os.umask(value)
        case "start method":
            multiprocessing.set_start_method(value, force=True)
        case "recursion limit":
            sys.setrecursionlimit(value)
        case "warnings":
            warnings.resetwarnings()
            warnings.filters.extend(value)  # type: ignore[attr-defined]
        case "logging.disable":
            logging.disable(value)
        case "numpy errors":
            np.seterr(**value)
        case "cwd" if value is not None:
            with suppress(FileNotFoundError):  # it has been removed since
                os.chdir(value)
        case "environ" if value is None:
            os.environ.pop(name, None)
        case "environ":
            os.environ[name] = value
        case "signal":
            signal.signal(name, value or signal.SIG_DFL)  # None: compiled code had set it
        case "list":
            getattr(sys, name)[:] = value
        case "stream":
            setattr(sys, name, value)
        case "logger":
            handlers, level = value or ([], logging.NOTSET)
            name.handlers = list(handlers)
            name.setLevel(level)
