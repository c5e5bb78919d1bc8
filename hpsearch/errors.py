"""The errors that users are meant to read."""

import difflib
import re
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user gave is wrong. The message is one line that names the place and the cause."""


class SearchError(RuntimeError):
    """A search could not go on. What it had recorded is kept."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Words for a name that does not exist, with the one that was probably meant, or else all of them."""
    names, typed = list(valid), str(name).lower()
    likely = [each for each in names if _resembles(typed, each.lower())]
    nearest = difflib.get_close_matches(typed, likely, n=1, cutoff=0)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"expected one of: {', '.join(names)}"
    return f"unknown {kind} {name!r}; {hint}"


def _resembles(typed: str, name: str) -> bool:
    """Nearly the same letters, cut short, or with a word more or less. Sharing a few letters is not enough."""
    typed_words, words = (set(re.split(r"[\W_]+", each)) for each in (typed, name))
    swapped = sorted(typed) == sorted(name) and sum(one != other for one, other in zip(typed, name, strict=True)) <= 2
    similar = difflib.SequenceMatcher(None, typed, name).ratio() >= 0.75
    cut_short = min(len(typed), len(name)) >= 3 and (name.startswith(typed) or typed.startswith(name))
    return swapped or similar or cut_short or typed_words <= words or words <= typed_words
