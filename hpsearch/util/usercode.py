"""Names such as `train.py:run`, which point into the user's own files."""

import importlib.util
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from hpsearch.errors import InputError, SettingError, unknown


@dataclass(frozen=True)
class Reference:
    """A lazy import of a function or class: only a process that uses it runs its file."""

    file: Path
    name: str

    @classmethod
    def parse(cls, text: str, place: str, base: Path = Path()) -> "Reference":
        file, _, name = text.rpartition(":")
        if not file.endswith(".py") or not name.isidentifier():
            raise SettingError(place, f"expected a file and a name, such as train.py:run, not {text!r}")
        path = (base / Path(file).expanduser()).absolute()
        if not path.is_file():
            raise SettingError(place, f"there is no file {path}")
        return cls(path, name)

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.load()(*arguments, **keywords)

    def load(self) -> Any:
        names = vars(_run_file(self.file))
        if self.name not in names:
            public = [name for name, value in names.items() if callable(value) and not name.startswith("_")]
            raise InputError(f"{self.file}: {unknown('name', self.name, public)}")
        return names[self.name]


@cache
def _run_file(file: Path) -> ModuleType:
    sys.path.insert(0, str(file.parent))  # its siblings import as they would beside a plain script
    if getattr(sys.modules.get(file.stem), "__file__", None) == str(file):
        return sys.modules[file.stem]
    name = file.stem if file.stem not in sys.modules else f"_user_{file.stem}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        raise InputError(f"{file} cannot be imported: {type(error).__name__}: {error}") from error
    return module
