"""Turns what a user gives into a study's settings, and its folder into a store."""

import itertools
import platform
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from hpsearch.errors import InputError
from hpsearch.history import Score
from hpsearch.space.parameters import Specs, listed_in, long_form, read_space
from hpsearch.space.values import Config, plain
from hpsearch.strategies import Strategy, make_strategy
from hpsearch.study.lock import claim
from hpsearch.study.record import Record, lessons, new_history
from hpsearch.study.settings import DEFAULT_BUDGET, Settings, duration, some_edits, whole_number
from hpsearch.study.store import FILE, Store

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
    score: Any,
    strict: bool = True,
) -> tuple[Settings, Strategy]:
    """Unless `strict`, hand-picked trials may lie outside the space."""
    if goal is None:
        raise InputError('goal: say whether to "minimize" or "maximize" the metric')
    if not isinstance(metric, str | None):
        raise InputError(f"metric: expected its name, not {metric!r}")
    spec, chooser = make_strategy(strategy)
    name: Any = spec.model_dump()
    specs, first = _first_trials(parameters, trials, name, strict)
    epochs, seed = whole_number(epochs, "epochs"), whole_number(seed, "seed", least=0)
    settings = Settings(specs, goal, name, first, epochs=epochs, metric=metric, score=score, seed=seed)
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


def default_score(path: str | Path | None, keeps_weights: bool) -> Score:
    """A stored study keeps its rule. A best epoch counts only where its weights are handed back."""
    if path is not None and ((folder := Path(path).expanduser()) / FILE).exists():
        with closing(Store.read(folder)) as store, store.snapshot():
            return store.facts()["settings"]["score"]
    return "best" if keeps_weights else "last"


def open_store(settings: Settings, folder: Path | None, earlier: Record | None, harmless_edit: bool = False) -> Store:
    """A new store, or the folder's own if these settings continue it."""
    facts: dict[str, Any] = {"settings": asdict(settings), "created": _now()}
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
        with closing(Store.read(folder)) as reader:
            stored = Record(reader, folder)
        changed, starts_over = _going_on(stored, settings, harmless_edit)
        store = Store.write(folder, lock)
        if starts_over and stored.history.leader:  # the broken trials' curves may show what went wrong
            store.copy_to(folder / "earlier" / datetime.now().strftime("%Y%m%d-%H%M%S-%f"))
        with store.transaction():
            if starts_over:
                store.remove_trials()
                changed |= {"earlier": facts["earlier"]} if earlier else {}
            for name, value in changed.items():
                store.set_fact(name, value)
        return store
    except BaseException:
        lock.close()
        raise


def _going_on(stored: Record, settings: Settings, harmless_edit: bool) -> tuple[dict[str, Any], bool]:
    """The facts that change when a study goes on under these settings, and whether its trials are to be run anew."""
    old = stored.settings
    change, edits = settings.change_from(old), settings.edits_from(old)
    # A caller that knows less about the objective than the study does must not make it forget.
    source = settings.source if "workdir" in settings.source else old.source | settings.source
    facts: dict[str, Any] = {"settings": asdict(replace(settings, source=source, code=settings.code or old.code))}
    # Only a run can have been mended. Ask and tell may still put right a misspelt metric, before any result.
    is_run = settings.code or "workdir" in settings.source
    may_start_over = stored.history.fruitless if is_run else not stored.history.spent
    if may_start_over and (stored.trials if change else edits):
        return facts | dict.fromkeys({"stop_reason", "outcome"} & stored.facts.keys()), True
    if change:
        raise InputError(f"this study cannot go on, since {change}; start a new one")
    if edits and not harmless_edit:
        raise InputError(
            f"this study cannot go on, since its code changed: {some_edits(edits)}. Start a new one or, if the edit "
            "changes no score, say so with --harmless-edit (in Python, harmless_edit=True)"
        )
    if edits:
        edit = {"changed": edits, "after_trials": len(stored.trials), "when": _now()}
        facts["edits"] = [*stored.facts.get("edits", []), edit]
    if (settings.budget, settings.time) != (old.budget, old.time):
        facts["stop_reason"] = None
    return facts, False


def _now() -> str:
    return datetime.now().astimezone().isoformat()


def _check_comparable(settings: Settings, earlier: Record) -> None:
    old = earlier.settings
    if old.goal != settings.goal:
        raise InputError(f"cannot learn from {earlier.path or 'that study'}: its goal was to {old.goal}")
    if not set(old.parameters) & set(settings.parameters):
        raise InputError(f"cannot learn from {earlier.path or 'that study'}: it shares no parameter with this one")


def _versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    return {"python": platform.python_version()} | installed
