"""Arguments and flags that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hpsearch.study.schema import OPTIONS

Folder = Annotated[Path, Argument(metavar="DIR", help="A study's folder.")]
Force = Annotated[bool, Option("--force", help="Replace a file even if it is not hpsearch's own unchanged output.")]
HarmlessEdit = Annotated[
    bool, Option("--harmless-edit", help="Go on although the code has changed, since no score would differ.")
]


def with_settings_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds a flag for each setting whose `Option` names this command. `overrides` gets them by their keys."""
    # The suffix keeps a key such as `from` apart from Python's keywords.
    keys = {f"{key}_": key for key, option in OPTIONS.items() if command.__name__ in option.commands}

    def with_overrides(**given: Any) -> None:
        overrides = {key: given.pop(name) for name, key in keys.items()}
        command(**given, overrides=overrides)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "overrides"]
    parameters = [*own, *(_flag(name, key) for name, key in keys.items())]
    with_overrides.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_overrides.__name__, with_overrides.__doc__ = command.__name__, command.__doc__
    return with_overrides


def _flag(name: str, key: str) -> inspect.Parameter:
    option = OPTIONS[key]
    flag = Option(f"--{key.replace('_', '-')}", metavar=option.metavar, help=option.help)
    annotation = Annotated[option.type | None, flag]  # type: ignore[name-defined]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
