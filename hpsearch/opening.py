"""Turns what a user gives into a study's settings, and its folder into a store."""

import itertools
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from hpsearch.errors import InputError
from hpsearch.lock import claim
from hpsearch.parameters import Specs, listed_in, long_form, read_space
from hpsearch.record import Record, lessons, new_history
from hpsearch.settings import DEFAULT_BUDGET, Settings, duration, whole_number
from hpsearch.store import FILE, Store
from hpsearch.strategies import Strategy, make_strategy
from hpsearch.values import Config, plain

_LIBRARIES = ("hpsearch", "numpy", "scipy", "ray", "tensorflow", "keras", "optuna", "scikit-optimize")


def make_settings(
    parameters: Mapping[str, Any] | None,
    trials: Sequence[Config],
    strategy: Any,
    budget: Any,
    time: Any,
    epochs: Any,
    metric: Any,
    goal: Any,
    seed: Any,
    strict: bool = True,
) -> tuple[Settings, Strategy]:
    """Unless `strict`, hand-picked trials may lie outside the space."""
    if goal is None:
        raise InputError('goal: say whether to "minimize" or "maximize" the metric')
    if not isinstance(metric, str | None):
        raise InputError(f"metric: expected its name, not {metric!r}")
    name, chooser = make_strategy(strategy)
    specs, first = _first_trials(parameters, trials, name, strict)
    epochs, seed = whole_number(epochs, "epochs"), whole_number(seed, "seed", least=0)
    settings = Settings(specs, goal, name, first, epochs=epochs, metric=metric, seed=seed)
    if budget is None and time is None:
        budget = chooser.natural_budget(new_history(settings), first) or DEFAULT_BUDGET
    return with_limits(settings, budget, time), chooser


def check_trials(trials: Any) -> list[Config]:
    if not isinstance(trials, list | tuple) or not all(isinstance(trial, Mapping) for trial in trials):
        raise InputError("trials: expected a list of configurations, each a mapping from names to values")
    return [plain(trial, f"trials[{index}]") for index, trial in enumerate(trials)]


def _first_trials(
    parameters: Mapping[str, Any] | None, trials: Sequence[Config], strategy: str, strict: bool
) -> tuple[Specs, list[Config]]:
    """The space in long form, and the whole configurations that run before the strategy is asked."""
    given = check_trials(trials)
    if not parameters:
        if strategy != "manual" or not given:
            raise InputError("parameters: there are none to search; list some, or give `trials` and strategy manual")
        return long_form(listed_in(given)), given
    specs = long_form(parameters)
    space = read_space(specs)
    picked = [space.complete(trial, f"trials[{index}]", strict) for index, trial in enumerate(given)]
    defaults = space.complete({})
    if strategy == "manual":
        if not picked and not space.has_defaults and space.free:
            raise InputError("trials: strategy manual runs the configurations listed here, and there are none")
        return specs, picked or [defaults]
    wanted = space.has_defaults and space.key(defaults) not in map(space.key, picked)
    return specs, [defaults, *picked] if wanted else picked


def with_limits(settings: Settings, budget: Any, time: Any) -> Settings:
    return replace(
        settings,
        budget=None if budget is None else whole_number(budget, "budget"),
        time=None if time is None else duration(time, "time"),
    )


def new_folder() -> Path:
    """Under studies/, named by the time."""
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        folder = Path("studies", stamp if number == 1 else f"{stamp}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except OSError as error:
            if not folder.exists():
                raise InputError(f"cannot write a study to {folder}: {error.strerror}") from None
    return folder


def open_store(settings: Settings, folder: Path | None, earlier: Record | None) -> Store:
    """A new store, or the folder's own if these settings continue it."""
    facts: dict[str, Any] = {"settings": asdict(settings), "created": datetime.now().astimezone().isoformat()}
    if earlier:
        _check_comparable(settings, earlier)
        facts["earlier"] = lessons(earlier)
    if folder is None:
        return Store.create(None, facts, None)
    lock = claim(folder)
    try:
        if not (folder / FILE).exists():
            return Store.create(folder, facts | {"versions": _versions()}, lock)
        # Read whole before any write, so that a damaged study is left as it is.
        reader = Store.read(folder)
        stored = Record(reader, folder)
        # A misspelt metric stops a search at its first result, and may then be put right.
        has_results = any(trial.values for trial in stored.trials)
        settings.check_continues(stored.settings if has_results else replace(stored.settings, metric=settings.metric))
        reader.close()
        return Store.write(folder, lock)
    except BaseException:
        lock.close()
        raise


def _check_comparable(settings: Settings, earlier: Record) -> None:
    old = earlier.settings
    if old.goal != settings.goal:
        raise InputError(f"cannot learn from {earlier.path or 'that study'}: its goal was to {old.goal}")
    if not set(old.parameters) & set(settings.parameters):
        raise InputError(f"cannot learn from {earlier.path or 'that study'}: it shares no parameter with this one")


def _versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    return {"python": platform.python_version()} | installed
