"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user gave is wrong. The message is one line that names the place and the cause."""


class SearchError(RuntimeError):
    """A search could not go on. What it had recorded is kept."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Words for a name that does not exist, with the nearest one that does."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"expected one of: {', '.join(names)}"
    return f"unknown {kind} {name!r}; {hint}"
