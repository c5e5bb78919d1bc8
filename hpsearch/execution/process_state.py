"""The settings of a process that one trial could leave behind for the next, since workers are reused."""

import importlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Settings = dict[tuple[str, Any], Any]  # by kind and name; one that is not set is absent or None


class ProcessState:
    """Remembers them as they are now.

    What a module sets while it is imported is remembered too: it is imported once, so later trials would lack that.
    """

    def __init__(self) -> None:
        self._kept = _read()
        self._importing = False
        # Every kind of import goes through this function, and Python has no public hook for an import's end.
        machinery: Any = importlib._bootstrap
        machinery._find_and_load = partial(self._load, machinery._find_and_load)

    def restore(self) -> None:
        signal.alarm(0)
        for (kind, name), value in _changes(_read(), self._kept).items():
            _write(kind, name, value)

    def _load(self, load: Callable[..., Any], name: str, *arguments: Any) -> Any:
        if self._importing or name in sys.modules or threading.current_thread() is not threading.main_thread():
            return load(name, *arguments)
        before, self._importing = _read(), True
        try:
            return load(name, *arguments)
        finally:
            self._importing = False
            for key, value in _changes(before, _read()).items():
                if isinstance(value, list):  # leave out what the trial had added before the import
                    value = [item for item in value if item not in before[key] or item in self._kept[key]]
                self._kept[key] = value


def _changes(old: Settings, new: Settings) -> Settings:
    return {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}


def _read() -> Settings:
    os.umask(mask := os.umask(0o077))  # it can be read only by setting it
    settings: Settings = {
        ("umask", None): mask,
        ("start method", None): multiprocessing.get_start_method(allow_none=True),
        ("recursion limit", None): sys.getrecursionlimit(),
        ("warnings", None): list(warnings.filters),
        ("logging off up to", None): logging.root.manager.disable,
        ("numpy errors", None): np.geterr(),
    }
    with suppress(FileNotFoundError):  # the trial has removed it
        settings["folder", None] = Path.cwd()
    settings |= {("variable", name): value for name, value in os.environ.items()}
    settings |= {("signal", number): signal.getsignal(number) for number in signal.Signals}
    settings |= {("list", name): list(getattr(sys, name)) for name in ("path", "argv")}
    settings |= {("stream", name): getattr(sys, name) for name in ("stdin", "stdout", "stderr")}
    for logger in logging.root, *logging.root.manager.loggerDict.values():
        if isinstance(logger, logging.Logger) and (logger.handlers or logger.level):
            settings["logger", logger] = list(logger.handlers), logger.level
    return settings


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
        case "logging off up to":
            logging.disable(value)
        case "numpy errors":
            np.seterr(**value)
        case "folder":
            os.chdir(value)
        case "variable" if value is None:
            del os.environ[name]
        case "variable":
            os.environ[name] = value
        case "signal":
            signal.signal(name, value or signal.SIG_DFL)  # None: compiled code had set it
        case "list":
            setattr(sys, name, list(value))
        case "stream":
            setattr(sys, name, value)
        case "logger":
            handlers, level = value or ([], logging.NOTSET)
            name.handlers = list(handlers)
            name.setLevel(level)
