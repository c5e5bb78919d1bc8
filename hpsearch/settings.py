"""What a study was asked to do."""

import math
import numbers
import re
from dataclasses import dataclass, field
from typing import Any

from hpsearch.errors import InputError, unknown
from hpsearch.history import Goal
from hpsearch.values import Config, dumps, is_number

DEFAULT_BUDGET = 20

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN = r"(\d+(?:\.\d+)?) *(d|days?|h|hours?|hrs?|m|mins?|minutes?|s|secs?|seconds?) *"
_FIXED_FOR_GOOD = ("metric", "goal", "fingerprint", "parameters", "trials", "epochs", "strategy", "seed")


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
    seed: int = 0
    pausable: bool = True
    source: dict[str, Any] = field(default_factory=dict)  # where the objective and its data are
    fingerprint: str | None = None  # of the data

    def __post_init__(self) -> None:
        if self.goal not in ("minimize", "maximize"):
            raise InputError(f"goal: {unknown('goal', self.goal, ['minimize', 'maximize'])}")

    def check_continues(self, stored: "Settings") -> None:
        """Refuse a change that would make new trials incomparable with stored ones."""
        for name in _FIXED_FOR_GOOD:
            old, new = getattr(stored, name), getattr(self, name)
            if dumps(old) != dumps(new):
                what = "data" if name == "fingerprint" else name
                change = f" (from {old!r} to {new!r})" if what == name and not isinstance(old, dict | list) else ""
                raise InputError(f"this study cannot go on, since its {what} changed{change}; start a new one")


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
