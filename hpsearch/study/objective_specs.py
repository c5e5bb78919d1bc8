"""The kinds of objective, as plain data: a tagged union. `api/workloads.py` builds the objective from one."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field

from hpsearch.errors import InputError, SettingError
from hpsearch.space.values import label
from hpsearch.study.options import Option, Positive, Validated, read_by


def _read_command(command: Any, key: str) -> list[str]:
    if isinstance(command, str):
        hint = ", ".join(map(shlex.quote, command.split()))
        raise SettingError(key, f"it runs without a shell, so list its words: [{hint}]")
    if not isinstance(command, list) or not command:
        raise SettingError(key, "expected a list, such as [python, train.py]")
    if any(isinstance(word, dict | list) for word in command):
        raise SettingError(key, 'each word must be text; put quotes around a placeholder, as in "{learning_rate}"')
    return [label(word) for word in command]


_Reference = Annotated[str, read_by(lambda value, _: str(value))]  # such as train.py:run; checked when it is loaded


class OnImages(Validated):
    """hpsearch loads the images that this objective trains on."""

    data: Annotated[
        str | None,
        Option("Images: a folder of class folders, a CSV or an .npz file.", ("run", "resume", "compare"), Path),
    ] = None  # None: the embedded sample
    image_size: Annotated[Positive | None, Option("The side, in pixels, that images are resized to.")] = None


class FileVersion(Validated):
    """A study file as it was when its study began."""

    name: str
    digest: str
    overrides: dict[str, Any]  # the flags that were given with it


class FromFile(Validated):
    """An objective that a study file can name, so that `hpsearch resume` can build it again."""

    key: ClassVar[str | None] = None  # the option that selects this kind

    kind: str
    workdir: str  # it runs here, and its relative paths start here
    epochs_stated: bool = False  # whether the user gave `epochs`, or it took its default
    study_folder: str | None = None  # where the study was, so that paths can follow it when it moves
    file: FileVersion | None = None

    def with_paths(self, move: Callable[[str], str]) -> Self:
        names = ["workdir", *(name for name, option in self.options().items() if option.type is Path)]
        return self.updated(**{name: move(getattr(self, name)) for name in names if getattr(self, name)})


class VggSpec(FromFile, OnImages):
    """The built-in VGG."""

    kind: Literal["vgg"] = "vgg"


class ModelSpec(FromFile, OnImages):
    """The user's Keras model, which hpsearch trains."""

    key = "model"
    kind: Literal["model"] = "model"
    model: Annotated[_Reference, Option("A function that returns a compiled Keras model, as in nets.py:build.")]


class FunctionSpec(FromFile):
    """The user's function, which does its own training."""

    key = "objective"
    kind: Literal["function"] = "function"
    objective: Annotated[_Reference, Option("A function that returns or yields results, as in train.py:run.")]


class CommandSpec(FromFile):
    """The user's program, which prints its results."""

    key = "command"
    kind: Literal["command"] = "command"
    command: Annotated[
        list[str], read_by(_read_command), Option("A program and its arguments, as in [python, train.py].")
    ]


class PythonSpec(Validated):
    """An object that was passed to `search`. Only that call can supply it again."""

    kind: Literal["python"] = "python"


class PythonOnImagesSpec(OnImages):
    """Like `PythonSpec`, for an object that trains on images which hpsearch loaded, such as a `KerasObjective`."""

    kind: Literal["python_on_images"] = "python_on_images"


class AskTellSpec(Validated):
    """The caller trains, and tells the results."""

    kind: Literal["ask_tell"] = "ask_tell"


class ImportedSpec(Validated):
    """The trials were run by another tool."""

    kind: Literal["imported"] = "imported"


FileSpec = VggSpec | FunctionSpec | ModelSpec | CommandSpec
ObjectiveSpec = Annotated[
    FileSpec | PythonSpec | PythonOnImagesSpec | AskTellSpec | ImportedSpec, Field(discriminator="kind")
]

FILE_KINDS: tuple[type[FileSpec], ...] = get_args(FileSpec)
KIND_KEYS = {kind.key: kind for kind in FILE_KINDS if kind.key}
OBJECTIVE_OPTIONS = {key: option for kind in FILE_KINDS for key, option in kind.options().items()}


def read_objective(keys: Mapping[str, Any], **fields: Any) -> FileSpec:
    """From a study file's keys, and the `fields` of `FromFile`. If no key selects a kind, it is the VGG."""
    given = {key: keys[key] for key in OBJECTIVE_OPTIONS if keys.get(key) is not None}
    named = [key for key in KIND_KEYS if key in given]
    if len(named) > 1:
        raise InputError(f"give only one of `{named[0]}` and `{named[1]}`")
    kind = KIND_KEYS[named[0]] if named else VggSpec
    for key in sorted(given.keys() - kind.options().keys()):
        takers = [f"`{each.key}`" if each.key else "the built-in VGG" for each in FILE_KINDS if key in each.options()]
        own_data = f"; your {kind.key} loads its own data" if key in OnImages.options() else ""
        raise SettingError(key, f"only {' and '.join(takers)} can take it{own_data}")
    return kind.read(given | fields)
