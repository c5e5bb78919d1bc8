"""Digests of the code behind a Python objective."""

import functools
import hashlib
import operator
import re
import sys
import time
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from hpsearch.objectives.digests.definitions import Definitions, digest, local_file, piece_name
from hpsearch.objectives.digests.references import Dotted, operations, references
from hpsearch.objectives.protocol import Objective
from hpsearch.util.usercode import Reference

_SCRATCH = re.compile(r"\btmp\w{8}\b")  # the random names that `tempfile` gives


def objective_code(objective: Objective) -> dict[str, str]:
    """Digests of the user's functions that the objective holds. Empty for the built-in VGG."""
    live = _LiveCode()
    for function in filter(callable, vars(objective).values()):
        live.definitions.note("the objective", live.describe(function))
    return live.definitions.digests()


class _LiveCode:
    """Digests objects in memory, for what no file's top level defines: lambdas, closures and notebook code."""

    def __init__(self) -> None:
        self.definitions = Definitions()
        self._seen: dict[int, tuple[object, str]] = {}  # holds each object, so that its id is not used again

    def describe(self, value: Any) -> str:
        """Text that changes with the value, but stays the same from one run of a script to the next."""
        if isinstance(value, float) and 0 <= time.time() - value < 30 * 86400:
            return "when it began"  # a recent timestamp, such as a captured `start = time.time()`
        if isinstance(value, str):
            return repr(_SCRATCH.sub("tmp", value))
        if value is None or isinstance(value, bytes | int | float | complex | range | np.generic):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"  # what a reference cycle will find
            self._seen[id(value)] = value, digest(self._parts(value))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> object:
        match value:
            case Reference():
                return self._in_file(value.file.resolve(), (value.name,))
            case PurePath():
                return self.describe(value.name if value.is_absolute() else str(value))  # the project may have moved
            case dict():
                return [self.describe(part) for pair in value.items() for part in pair]
            case list() | tuple():
                return list(map(self.describe, value))
            case set() | frozenset():
                return sorted(map(self.describe, value))
            case np.ndarray() if not value.dtype.hasobject:
                return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
            case np.ndarray():
                return value.shape, self._parts(value.ravel().tolist())
            case functools.partial():
                return self._parts([value.func, value.args, value.keywords])
            case MethodType():
                return self._parts([value.__func__, value.__self__])
            case functools.cached_property():
                return self.describe(value.func)
            case np.vectorize():
                return self.describe(value.pyfunc)
            case property():
                return self._parts([value.fget, value.fset])
            case CodeType():
                return value.co_varnames, [(name, self.describe(argument)) for name, argument in operations(value)]
            case ModuleType():
                return self._module(value, ())
            case FunctionType() | type():
                return self._definition(value)
        return self._instance(value)

    def _instance(self, value: Any) -> object:
        """A library's object may hold caches or handles, so only its class counts, and state with a known accessor."""
        kind, library = type(value), type(value).__module__.partition(".")[0]
        if library == "pandas" and hasattr(kind, "to_numpy"):
            columns = value.items() if value.ndim == 2 else [(None, value)]
            state: object = [(name, column.to_numpy()) for name, column in columns]
        elif library == "scipy" and hasattr(kind, "tocsr"):
            state = operator.attrgetter("shape", "data", "indices", "indptr")(value.tocsr())
        elif hasattr(kind, "get_params") and hasattr(kind, "set_params"):  # an estimator
            state = value.get_params()
        elif library in ("sklearn", "datetime", "decimal", "fractions"):
            state = re.sub(r" at 0x\w+", "", repr(value))
        elif _is_users(kind) or kind is SimpleNamespace:
            state = getattr(value, "__dict__", {})
        else:
            state = [getattr(value, name, None) for name in ("__name__", "__wrapped__")] if callable(value) else None
        return self.describe(kind), self.describe(state)

    def _definition(self, value: FunctionType | type) -> object:
        module = sys.modules.get(value.__module__)
        file = local_file(getattr(module, "__file__", None))
        if file and getattr(module, value.__name__, None) is value and self.definitions.defines(file, value.__name__):
            return self._in_file(file, (value.__name__,))
        if not _is_users(value):
            return value.__qualname__, self.describe(vars(value).get("__wrapped__"))
        if isinstance(value, type):
            members = {name: it for name, it in vars(value).items() if _is_member(name, it)}
            parts: list[object] = [value.__bases__, members]
        else:
            file = local_file(value.__code__.co_filename)
            self._note_uses(value, file)
            parts = [value.__code__, value.__defaults__, value.__kwdefaults__]
        self.definitions.note(piece_name(value.__name__, file), self.describe(parts))
        return value.__name__

    def _note_uses(self, function: FunctionType, file: Path | None) -> None:
        """Add the closure variables, globals and imports that the function uses."""
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                self.definitions.note(piece_name(name, file), self.describe(cell.cell_contents))
        for level, path in references(function.__code__):
            if level is not None:
                self.definitions.use_import(file, level, path)
            elif file and self.definitions.defines(file, path[0]):
                self.definitions.use(file, path)
            elif path[0] in function.__globals__:
                value = function.__globals__[path[0]]
                described = self._module(value, path[1:]) if isinstance(value, ModuleType) else self.describe(value)
                self.definitions.note(piece_name(path[0], file), described)

    def _module(self, module: ModuleType, path: Dotted) -> str:
        self.definitions.use_import(None, 0, (*module.__name__.split("."), *path))
        return module.__name__

    def _in_file(self, file: Path, path: Dotted) -> str:
        self.definitions.use(file, path)
        return piece_name(path[0], file)


def _is_member(name: str, value: object) -> bool:
    """Whether a class attribute counts. Those that Python adds do not, nor does a method that calls `search`."""
    if isinstance(value, FunctionType):
        called = (value.__globals__.get(path[0]) for _, path in references(value.__code__) if path[-1:] == ("search",))
        homes = (each.__name__ if isinstance(each, ModuleType) else getattr(each, "__module__", "") for each in called)
        return not any(home.partition(".")[0] == "hpsearch" for home in homes)
    return not name.startswith("__")


def _is_users(value: FunctionType | type) -> bool:
    """Whether the user wrote it. Code in `__main__` counts even without a file, as in a notebook or on stdin."""
    module = value.__globals__.get("__name__") if isinstance(value, FunctionType) else value.__module__
    if module == "__main__" or module not in sys.modules:
        return True
    return local_file(getattr(sys.modules[module], "__file__", None)) is not None
