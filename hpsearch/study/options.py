"""How a study is run, as opposed to what it searches. Any of these may change when it is resumed."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from hpsearch.errors import InputError
from hpsearch.space.values import is_number
from hpsearch.study.settings import duration, whole_number


@dataclass(frozen=True)
class RunOptions:
    workers: int | None = None  # None: as many as the cores or GPUs allow; 0: in this process, without Ray
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None
    address: str | None = None  # of an existing Ray cluster
    finalists: int | None = None  # None: as many as a fifth of the search pays for, if the objective makes models
    epoch_timeout: float | None = None  # seconds
    checkpoint_cap: int = 10**10  # bytes

    def __post_init__(self) -> None:
        if self.workers == 0 and self.address:
            raise InputError("address: with 0 workers, trials run in this process and use no cluster; leave one out")

    def updated(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        """From a mapping that may hold other keys too. None means not given."""
        readers: dict[str, Any] = {
            "workers": lambda value, place: whole_number(value, place, least=0),
            "cpus_per_trial": whole_number,
            "gpus_per_trial": _gpus,
            "address": _address,
            "finalists": lambda value, place: whole_number(value, place, least=0),
            "epoch_timeout": duration,
            "checkpoint_cap": _bytes,
        }
        return cls(**{name: read(given[name], name) for name, read in readers.items() if given.get(name) is not None})


OPTION_NAMES = tuple(field.name for field in fields(RunOptions))


def _gpus(value: Any, place: str) -> float:
    if not is_number(value) or not 0 <= value < math.inf or (value > 1 and value % 1) or 0 < value < 0.01:
        raise InputError(f"{place}: expected 0, a share of one GPU such as 0.25, or a whole number, not {value!r}")
    return value


def _address(value: Any, place: str) -> str:
    if not isinstance(value, str) or "://" in value or value == "local":
        raise InputError(f"{place}: expected `auto` or the head's host:port, from one of its nodes, not {value!r}")
    return value


def _bytes(value: Any, place: str) -> int:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)b", value.strip().lower())):
        return int(float(match[1]) * 1000 ** " kmgt".index(match[2] or " "))
    if not is_number(value) or not 0 <= value < math.inf:
        raise InputError(f"{place}: expected a size such as 500MB or 20GB, not {value!r}")
    return int(value)
