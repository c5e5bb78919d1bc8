"""Fills in the settings that depend on others: the first trials and the budget."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from hpsearch.errors import InputError, SettingError, unknown
from hpsearch.history import Score
from hpsearch.space.parameters import Specs, listed_in, read_space
from hpsearch.space.values import Config
from hpsearch.strategies import Strategy, make_strategy
from hpsearch.study.record import new_history
from hpsearch.study.settings import DEFAULT_BUDGET, Settings
from hpsearch.study.store import FILE, Store


def make_settings(given: Mapping[str, Any]) -> tuple[Settings, Strategy]:
    """From Python's arguments, where None means not given. `strategy` may be an object."""
    given = {key: value for key, value in given.items() if value is not None}
    spec, strategy = make_strategy(given.get("strategy", "auto"))
    return complete(Settings.read(given | {"strategy": spec}), strategy), strategy


def python_options() -> list[str]:
    """The options by their names as Python arguments, such as `warm_start` for the key `from`."""
    return [name for name, field in Settings.model_fields.items() if (field.alias or name) in Settings.options()]


def check_arguments(given: Mapping[str, Any], valid: list[str]) -> None:
    for name in given:
        if name not in valid:
            raise InputError(unknown("argument", name, dict.fromkeys(valid)))


def complete(settings: Settings, strategy: Strategy, strict: bool = True) -> Settings:
    """Fills in the first trials and the budget. Unless `strict`, hand-picked trials may lie outside the space."""
    parameters, first = _first_trials(settings, strict)
    settings = settings.updated(parameters=parameters, trials=first)
    if settings.budget or settings.time:
        return settings
    return settings.updated(budget=strategy.natural_budget(new_history(settings), first) or DEFAULT_BUDGET)


def default_score(path: str | Path | None, keeps_weights: bool) -> Score:
    """The `score` of the study stored at `path`, if there is one.

    Otherwise "best" if the best epoch's weights are kept, and else "last", as the user gets no earlier epoch's model.
    """
    if path is not None and ((folder := Path(path).expanduser()) / FILE).exists():
        with closing(Store.read(folder)) as store, store.read_transaction():
            return store.settings()["score"]
    return "best" if keeps_weights else "last"


def _first_trials(settings: Settings, strict: bool) -> tuple[Specs, list[Config]]:
    """The space, and the whole configurations that run before the strategy is asked."""
    specs, given, manual = settings.parameters, settings.trials, settings.strategy.manual
    if not specs:
        if not manual or not given:
            raise SettingError(
                "parameters", "there are none to search; list some, or give `trials` and strategy manual"
            )
        return listed_in(given), given
    space = read_space(specs)
    picked = [space.complete(trial, f"trials[{index}]", strict) for index, trial in enumerate(given)]
    defaults = space.complete({})
    if manual:
        if not picked and not space.has_defaults and space.free:
            raise SettingError("trials", "strategy manual runs the configurations listed here, and there are none")
        return specs, picked or [defaults]
    defaults_first = space.has_defaults and space.key(defaults) not in map(space.key, picked)
    return specs, [defaults, *picked] if defaults_first else picked
