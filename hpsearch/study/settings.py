"""What a study is asked to do. These fields make the study file, Python's arguments, the flags and what is stored."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from hpsearch.errors import SettingError, unknown
from hpsearch.history import Goal, Score
from hpsearch.space.parameters import Specs, long_form
from hpsearch.space.values import Config, dumps, is_number, plain
from hpsearch.strategies import NAMES, StrategySpec
from hpsearch.study.objective_specs import AskTellSpec, ObjectiveSpec
from hpsearch.study.options import Bytes, NonNegative, Option, Positive, Seconds, Validated, one_of, read_by

DEFAULT_BUDGET = 20

_RUN, _RUN_RESUME, _RUN_COMPARE = ("run",), ("run", "resume"), ("run", "compare")
_ALL = ("run", "resume", "compare")


def _gpus(value: Any, key: str) -> float:
    if not is_number(value) or not 0 <= value < math.inf or (value > 1 and value % 1) or 0 < value < 0.01:
        raise SettingError(key, f"expected 0, a share of one GPU such as 0.25, or a whole number, not {value!r}")
    return value


def _address(value: Any, key: str) -> str:
    if not isinstance(value, str) or "://" in value or value == "local":
        raise SettingError(key, f"expected `auto` or the head's host:port, from one of its nodes, not {value!r}")
    return value


def _metric(value: Any, key: str) -> str:
    if not isinstance(value, str):
        raise SettingError(key, f"expected its name, not {value!r}")
    return value


def _goal(value: Any, key: str) -> str:
    if value is None:
        raise SettingError(key, 'say whether to "minimize" or "maximize" the metric')
    if value not in ("minimize", "maximize"):
        raise SettingError(key, unknown(key, value, ["minimize", "maximize"]))
    return value


def _trials(value: Any, key: str) -> list[Config]:
    if not isinstance(value, list | tuple) or not all(isinstance(trial, Mapping) for trial in value):
        raise SettingError(key, "expected a list of configurations, each a mapping from names to values")
    return [plain(trial, f"{key}[{index}]") for index, trial in enumerate(value)]


class RunOptions(Validated):
    """How a study is run, as opposed to what it searches. Any of these may change when it goes on."""

    workers: Annotated[
        NonNegative | None,
        Option("Trials at a time; by default one for each core or GPU. 0 runs them in this process.", _ALL, int, "N"),
    ] = None
    cpus_per_trial: Annotated[Positive | None, Option("Cores for each trial.", _ALL, int, "N")] = None
    gpus_per_trial: Annotated[
        Annotated[float, read_by(_gpus)] | None, Option("GPUs for each trial; 0.25 puts four on one.", _ALL, float, "X")
    ] = None
    address: Annotated[
        Annotated[str, read_by(_address)] | None,
        Option("Use this Ray cluster (auto, or host:port) instead of a private one.", _ALL),
    ] = None
    finalists: Annotated[
        NonNegative | None, Option("Retrain the best K on fresh seeds; 0 turns it off.", _RUN_RESUME, int, "K")
    ] = None
    epoch_timeout: Annotated[
        Seconds | None, Option("Fail a trial whose epoch takes longer.", _RUN_RESUME, metavar="10m")
    ] = None
    checkpoint_cap: Annotated[Bytes, Option("Disk space for paused trials.", _RUN_RESUME, metavar="10GB")] = 10**10

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if self.workers == 0 and self.address:
            raise SettingError(
                "address", "with 0 workers, trials run in this process and use no cluster; leave one out"
            )
        return self


class Settings(RunOptions):
    objective: ObjectiveSpec = Field(default_factory=AskTellSpec)
    metric: Annotated[
        Annotated[str, read_by(_metric)] | None, Option("The reported number that is searched on.", fixed=True)
    ] = None
    goal: Annotated[
        Goal,
        read_by(_goal),
        Field(default=None, validate_default=True),
        Option("Whether a lower or a higher metric is better.", fixed=True),
    ]
    score: Annotated[Score, one_of("last", "best"), Option("Which epoch gives a trial its score.", fixed=True)] = "last"
    parameters: Annotated[
        Specs,
        read_by(lambda value, _: long_form(value or {})),
        Option("The search space: a range, a list of choices or a fixed value for each name.", fixed=True),
    ] = Field(default_factory=dict)
    # `complete` puts the parameters' defaults before these, as a trial of their own.
    trials: Annotated[
        list[dict[Any, Any]], read_by(_trials), Option("Hand-picked configurations, which run first.", fixed=True)
    ] = Field(default_factory=list)
    strategy: Annotated[
        StrategySpec,
        Field(validate_default=True),
        Option(
            f"{', '.join(NAMES)}; a sampler and a scheduler, as in tpe+asha; file.py:Class; "
            "or with arguments, as in '{name: asha, factor: 2}'.",
            _RUN,
            inline_mapping=True,
            fixed=True,
        ),
    ] = "auto"  # type: ignore[assignment]
    budget: Annotated[Positive | None, Option("Spend the cost of N full trainings in all.", _ALL, int, "N")] = None
    time: Annotated[Seconds | None, Option("Search for this long in all.", _RUN_RESUME, metavar="2h")] = None
    epochs: Annotated[Positive, Option("Epochs of a full training.", _RUN_COMPARE, int, "N", fixed=True)] = 1
    seed: Annotated[NonNegative, Option("Seeds the search and its trials.", _RUN_COMPARE, int, "N", fixed=True)] = 0
    warm_start: Annotated[str | None, Field(alias="from"), Option("Learn from this study.", _RUN, Path, "DIR")] = None

    # Found out from the objective.
    pausable: bool = True
    fingerprint: str | None = None  # of its data
    code: dict[str, str] = Field(default_factory=dict)  # a digest of each piece of its code, by the piece's name

    def change_from(self, stored: "Settings") -> str | None:
        """In words, the first change that would make new trials incomparable with stored ones, code apart."""
        if self.fingerprint != stored.fingerprint:
            return "its data changed"
        for name in (name for name, option in self.options().items() if option.fixed):
            old, new = (str(each.strategy) if name == "strategy" else getattr(each, name) for each in (stored, self))
            if dumps(old) != dumps(new):
                return f"its {name} changed" + ("" if isinstance(old, dict | list) else f" (from {old!r} to {new!r})")
        return None

    def edits_from(self, stored: "Settings") -> list[str]:
        """The pieces of code that differ. Ask and tell has no digests, and neither has a study of format 1."""
        old, new = stored.code, self.code
        if not (old and new):
            return []
        # An edit to a function can add or drop the helpers that it uses, so those are named only if nothing else is.
        return [name for name in new if old.get(name, new[name]) != new[name]] or sorted(old.keys() ^ new.keys())


def abridged_list(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
