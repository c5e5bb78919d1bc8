"""What a study was asked to do."""

import math
import numbers
import re
from dataclasses import dataclass, field
from typing import Any

from hpsearch.errors import InputError, unknown
from hpsearch.history import Goal, Score
from hpsearch.space.values import Config, dumps, is_number

DEFAULT_BUDGET = 20

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN = r"(\d+(?:\.\d+)?) *(d|days?|h|hours?|hrs?|m|mins?|minutes?|s|secs?|seconds?) *"
_FIXED_FOR_GOOD = ("metric", "goal", "score", "fingerprint", "parameters", "trials", "epochs", "strategy", "seed")


@dataclass(frozen=True)
class Settings:
    parameters: dict[str, dict[str, Any]]  # in long form
    goal: Goal
    strategy: str = "auto"
    trials: list[Config] = field(default_factory=list)  # run first: the defaults, then the hand-picked ones
    budget: int | None = None
    time: float | None = None
    epochs: int = 1
    metric: str | None = None
    score: Score = "last"
    seed: int = 0
    pausable: bool = True
    source: dict[str, Any] = field(default_factory=dict)  # where the objective and its data are
    fingerprint: str | None = None  # of the data
    code: dict[str, str] = field(default_factory=dict)  # a digest of each piece of the objective's code, by its name

    def __post_init__(self) -> None:
        if self.goal not in ("minimize", "maximize"):
            raise InputError(f"goal: {unknown('goal', self.goal, ['minimize', 'maximize'])}")
        if self.score not in ("last", "best"):
            raise InputError(f"score: {unknown('score', self.score, ['last', 'best'])}")

    def change_from(self, stored: "Settings") -> str | None:
        """In words, the first change that would make new trials incomparable with stored ones, code apart."""
        for name in _FIXED_FOR_GOOD:
            old, new = getattr(stored, name), getattr(self, name)
            if dumps(old) != dumps(new):
                what = "data" if name == "fingerprint" else name
                change = f" (from {old!r} to {new!r})" if what == name and not isinstance(old, dict | list) else ""
                return f"its {what} changed{change}"
        return None

    def edits_from(self, stored: "Settings") -> list[str]:
        """The pieces of code that differ. Ask and tell knows no code, and neither does a study of format 1."""
        old, new = stored.code, self.code
        if not (old and new):
            return []
        # Pieces come and go with an edit to what uses them, so they are named only if nothing else is.
        return [name for name in new if old.get(name, new[name]) != new[name]] or sorted(old.keys() ^ new.keys())


def some_edits(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def whole_number(value: Any, place: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{place}: expected a whole number of at least {least}, not {value!r}")
    return int(value)


def duration(value: Any, place: str) -> float:
    """Seconds, from a number of them or from text such as 90s, 45m or 1h30m."""
    seconds = value if is_number(value) else 0
    if isinstance(value, str) and re.fullmatch(f"(?:{_SPAN})+", value.strip().lower()):
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(r"([\d.]+) *(\w)", value.lower()))
    if not 0 < seconds < math.inf:
        raise InputError(f"{place}: expected a time with its unit, such as 90s, 45m or 1h30m, not {value!r}")
    return float(seconds)
