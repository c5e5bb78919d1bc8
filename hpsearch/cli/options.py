"""Arguments and flags that several commands share."""

import inspect
import os
from collections.abc import Callable
from keyword import iskeyword
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hpsearch.study.options import flag_of
from hpsearch.study.schema import OPTIONS

Folder = Annotated[Path, Argument(metavar="DIR", help="A study's folder.")]
Force = Annotated[bool, Option("--force", help="Replace a file even if it is not hpsearch's own unchanged output.")]
HarmlessEdit = Annotated[
    bool, Option("--harmless-edit", help="Go on although the code has changed, since no score would differ.")
]


def with_settings_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds a flag for each setting whose `Option` names this command. `overrides` gets them by their keys."""
    taken = (key for key, option in OPTIONS.items() if command.__name__ in option.commands)
    keys = {f"{key}_" if iskeyword(key) else key: key for key in taken}  # by parameter, which cannot be called `from`

    def with_overrides(*arguments: Any, **given: Any) -> None:
        overrides = {key: _flag_value(key, given.pop(name, None)) for name, key in keys.items()}
        command(*arguments, **given, overrides=overrides)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "overrides"]
    parameters = [*own, *(_flag(name, key) for name, key in keys.items())]
    with_overrides.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_overrides.__name__, with_overrides.__doc__ = command.__name__, command.__doc__
    return with_overrides


def inline_yaml(text: str, key: str) -> Any:
    """A flag's value, read as if it stood after that key in a study file."""
    from hpsearch.study.studyfile import parse_yaml  # `--help` does without the YAML library

    return parse_yaml(os.fsencode(f"{key}: {text}"), flag_of(key))[key]


def _flag_value(key: str, value: Any) -> Any:
    is_mapping = OPTIONS[key].inline_mapping and value and value.lstrip().startswith("{")
    return inline_yaml(value, key) if is_mapping else value


def _flag(name: str, key: str) -> inspect.Parameter:
    option = OPTIONS[key]
    flag = Option(flag_of(key), metavar=option.metavar, help=option.help)
    annotation = Annotated[option.type | None, flag]  # type: ignore[name-defined]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
