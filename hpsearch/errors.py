"""The errors that users are meant to read."""

import difflib
import re
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user gave is wrong. The message is one line that names the place and the cause."""


class SettingError(InputError):
    """Of one setting, which the command line calls `--key` and a study file `key`."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(key, cause)
        self.key, self.cause = key, cause

    def __str__(self) -> str:
        return f"{self.key}: {self.cause}"


class SearchError(RuntimeError):
    """A search could not go on. What it had recorded is kept."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Words for a name that does not exist, with the one that was probably meant, or else all of them."""
    names = list(valid)
    meant = likely_meant(name, names)
    hint = f"did you mean {meant!r}?" if meant else f"expected one of: {', '.join(names)}"
    return f"unknown {kind} {name!r}; {hint}"


def likely_meant(name: object, valid: Iterable[str]) -> str | None:
    typed = str(name).lower()
    alike = [each for each in valid if _resembles(typed, each.lower())]
    return next(iter(difflib.get_close_matches(typed, alike, n=1, cutoff=0)), None)


def _resembles(typed: str, name: str) -> bool:
    """Nearly the same letters, cut short, or with a word more or less. Sharing a few letters is not enough."""
    typed_words, words = (set(re.split(r"[\W_]+", each)) for each in (typed, name))
    swapped = sorted(typed) == sorted(name) and sum(one != other for one, other in zip(typed, name, strict=True)) <= 2
    similar = difflib.SequenceMatcher(None, typed, name).ratio() >= 0.75
    cut_short = min(len(typed), len(name)) >= 3 and (name.startswith(typed) or typed.startswith(name))
    return swapped or similar or cut_short or typed_words <= words or words <= typed_words
