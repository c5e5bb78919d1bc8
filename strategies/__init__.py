"""Strategies choose what to train next."""

import sys
from importlib import import_module
from typing import Any

from hpsearch.errors import InputError, SettingError, unknown
from hpsearch.strategies.base import Continue, Proposal, Start, Stop, Strategy
from hpsearch.strategies.builtin import NAMES
from hpsearch.strategies.spec import StrategySpec
from hpsearch.util.usercode import Reference

__all__ = ["NAMES", "Continue", "Proposal", "Start", "Stop", "Strategy", "StrategySpec", "make_strategy"]

ENTRY_POINTS = "hpsearch.strategies"


def make_strategy(given: object) -> tuple[StrategySpec, Strategy]:
    """A strategy, and the spec under which a study stores it."""
    try:
        name, strategy = _make(given.model_dump() if isinstance(given, StrategySpec) else given)
    except InputError as error:
        raise SettingError("strategy", str(error).removeprefix("strategy: ")) from None
    return StrategySpec.model_validate(name), strategy


def _make(given: object) -> tuple[str, Strategy]:
    if isinstance(given, Strategy):
        return type(given).__name__, given
    if "optuna" in sys.modules and isinstance(given, sys.modules["optuna"].samplers.BaseSampler):
        from hpsearch.strategies.tpe import OptunaSampler

        return type(given).__name__, OptunaSampler(given)
    if isinstance(given, type):
        return given.__name__, _instance(given, given.__name__)
    if not isinstance(given, str):
        raise InputError(f"strategy: expected a name, a Strategy or an Optuna sampler, not {given!r}")
    if given in NAMES:
        return given, getattr(import_module(f"hpsearch.strategies.{given}"), given.capitalize())()
    if ":" in given or given.endswith(".py"):
        reference = Reference.parse(given, "strategy")
        return str(reference), _instance(reference.load(), given)
    installed = import_module("importlib.metadata").entry_points(group=ENTRY_POINTS)
    if given not in installed.names:
        raise InputError(f"strategy: {unknown('strategy', given, [*NAMES, *sorted(installed.names)])}")
    return given, _instance(installed[given].load(), given)


def _instance(kind: Any, name: str) -> Strategy:
    if not isinstance(kind, type) or not issubclass(kind, Strategy):
        raise InputError(f"strategy: {name} is not a subclass of hpsearch.Strategy")
    try:
        return kind()
    except TypeError as error:
        raise InputError(f"strategy: {name} cannot be made: {error}") from error
