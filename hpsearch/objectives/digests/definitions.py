"""Digests of the definitions that are reachable from given names in the user's Python files, by static analysis.

Layout, comments, docstrings and unreachable code do not affect a digest.
"""

import hashlib
import importlib.util
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from hpsearch.objectives.digests.references import Dotted
from hpsearch.objectives.digests.statements import Statement, read_statements

_LIBRARIES = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[2])


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:16]


def local_file(name: object) -> Path | None:
    """The file of that name, if it is the user's own Python and not a library's."""
    if not isinstance(name, str | Path) or Path(name).suffix != ".py" or not Path(name).is_file():
        return None
    file = Path(name).resolve()
    installed = {"site-packages", "dist-packages"} & set(file.parts) or any(map(file.is_relative_to, _LIBRARIES))
    top = [file, *_packages(file)][-1]
    return None if installed or top.name in _installed_in(top.parent) else file


def _packages(file: Path) -> list[Path]:
    """The packages that hold the file, innermost first."""
    return list(takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents))


@cache
def _installed_in(folder: Path) -> set[str]:
    """The top-level names that `pip install --target` put in the folder."""
    lines = (line for record in folder.glob("*.dist-info/RECORD") for line in record.read_bytes().splitlines())
    return {os.fsdecode(line.partition(b",")[0].partition(b"/")[0]) for line in lines}


def piece_name(name: str, file: Path | None) -> str:
    """What a definition is called in a message. It stays the same when the project is moved."""
    if file is None:
        return name
    label = "/".join(place.name for place in reversed([file, *_packages(file)]))
    return f"{name} in {label}" if name not in ("", "*") else label


class Definitions:
    def __init__(self, roots: Sequence[Path] = ()) -> None:
        """Imports are looked for in `roots` before Python's own path."""
        self._roots = list(roots)
        self._pieces: defaultdict[str, set[str]] = defaultdict(set)
        self._modules: dict[Path, dict[str, list[Statement]]] = {}
        self._worklist: list[tuple[Path, Dotted]] = []

    def note(self, name: str, *parts: object) -> None:
        """Add `parts` to the digest of the piece `name`."""
        self._pieces[name].add(digest(*parts))

    def defines(self, file: Path, name: str) -> bool:
        return name in self._statements(file)

    def use(self, file: Path, path: Dotted) -> None:
        """Mark a module's dotted name as reachable."""
        self._worklist.append((file, path))

    def use_program(self, file: Path) -> None:
        """Mark all of a file that is run as the main module."""
        self._roots.insert(0, file.parent)
        self._modules[file] = read_statements(file, is_main=True)
        self.use(file, ())

    def use_import(self, importer: Path | None, level: int, path: Dotted) -> None:
        """Mark an imported name, if it is the user's. `level` is the number of leading dots."""
        if level and importer and level <= len(importer.parents):
            self.use(_module_at(importer.parents[level - 1]) or importer, path)
        elif not level and (module := self._find(path[0])):
            self.use(module, path[1:])

    def digests(self) -> dict[str, str]:
        """By piece: of all that was noted or marked, and of all that is reachable from it."""
        done = set()
        while self._worklist:
            module, path = self._worklist.pop()
            if (module, path := path[:8]) not in done:  # circular imports could lengthen a path for ever
                done.add((module, path))
                self._follow(module, path)
        return {name: digest(sorted(parts)) for name, parts in sorted(self._pieces.items())}

    def _follow(self, module: Path, path: Dotted) -> None:
        statements = self._statements(module)
        if not path:
            for name in statements:
                self.use(module, (name,))
            return
        package = module.parent if module.name == "__init__.py" else module
        if inner := _module_at(package / path[0]):
            self.use(inner, path[1:])
        own = statements.get(path[0], [])
        if own:
            self.note(piece_name(path[0], module), [statement.normalised for statement in own])
        if path[1:] and not inner and not any(statement.is_import for statement in own):
            self.use(module, path[:1])  # `obj.attribute` uses all of `obj`, unless that is a module
            return
        for statement in own or ([] if inner else statements.get("*", [])):
            for level, used in statement.uses(path):
                if level is None:
                    self.use(module, used)
                else:
                    self.use_import(module, level, used)

    def _statements(self, module: Path) -> dict[str, list[Statement]]:
        if module not in self._modules:
            is_main = module == local_file(getattr(sys.modules["__main__"], "__file__", None))
            self._modules[module] = read_statements(module, is_main) if module.is_file() else {}
        return self._modules[module]

    def _find(self, name: str) -> Path | None:
        found = [module for root in self._roots if (module := _module_at(root / name))]
        with suppress(ValueError):  # a loaded module without a spec, such as __main__
            if spec := importlib.util.find_spec(name):
                folders = [] if spec.origin else map(Path, spec.submodule_search_locations or [])
                found += filter(None, [local_file(spec.origin), *folders])
        return min(found, key=Path.is_dir, default=None)  # as in Python, a namespace package comes last


def _module_at(place: Path) -> Path | None:
    """A package's or a module's file, or a folder of modules."""
    return local_file(place / "__init__.py") or local_file(f"{place}.py") or (place if place.is_dir() else None)
