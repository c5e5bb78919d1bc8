"""Makes the strategy that a spec describes, from built-in names, plug-ins and Python objects."""

import inspect
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError

from hpsearch.errors import InputError, SettingError, unknown
from hpsearch.strategies.base import Sampler, Scheduler, Strategy
from hpsearch.strategies.builtin import DEFAULT_PARTS, NAMES, PAIRS, SAMPLERS, SCHEDULERS
from hpsearch.strategies.pair import Pair
from hpsearch.strategies.spec import Part, StrategySpec, read_parts, written_name
from hpsearch.util.usercode import Reference

ENTRY_POINTS = "hpsearch.strategies"

_BUILT_IN = SAMPLERS | SCHEDULERS


def make_strategy(given: object, instances: bool = True) -> tuple[StrategySpec, Strategy]:
    """The spec for a study to store, and the strategy. A class or an instance may stand wherever a name may.

    A caller that makes several strategies from `given` forbids `instances`, since they would all share one.
    """
    objects: dict[str, object] = {}

    def name_of(value: object, role: str) -> str:
        if isinstance(value, type) or _role_of(value):
            objects[role] = value
            return _class_of(value).__name__
        return written_name(value, role)

    spec = StrategySpec.model_construct(None, **read_parts(given, name_of))
    try:
        strategy = _make(spec, objects, instances)
    except SettingError as error:
        raise SettingError("strategy", error.cause) from error.__cause__
    except InputError as error:
        raise SettingError("strategy", str(error)) from error.__cause__
    return spec.with_paths(lambda file: str(Path(file).expanduser().absolute())), strategy


def _make(spec: StrategySpec, objects: Mapping[str, object], instances: bool) -> Strategy:
    if spec.strategy and spec.strategy.name in PAIRS and not objects:
        return _named_pair(spec.strategy)
    made = {}
    for place, part in spec.parts.items():
        found = objects[place] if place in objects else _find(part.name, place)
        role = _role_of(found)
        if role is None:
            wanted = "Strategy, Sampler or Scheduler" if place == "strategy" else place.capitalize()
            raise InputError(f"{Part(part.name)} is not a subclass of hpsearch.{wanted}")
        if place not in ("strategy", role):
            raise InputError(_misplaced(part.name, role, place))
        if not (instances or isinstance(found, type)):
            raise InputError(f"{Part(part.name)} is an instance, but each search needs a fresh one; give its class")
        made[role] = _instance(found, part)
    if "strategy" in made:
        return made["strategy"]
    return Pair(**{role: resolve_name(_BUILT_IN[name])() for role, name in DEFAULT_PARTS.items()} | made)


def _named_pair(part: Part) -> Pair:
    """Each argument goes to the one of the two that takes it."""
    sampler, scheduler, defaults = PAIRS[part.name]
    kinds = [resolve_name(SAMPLERS[sampler]), resolve_name(SCHEDULERS[scheduler])]
    taken = [inspect.signature(kind).parameters for kind in kinds]
    _check_arguments(part, [name for names in taken for name in names])
    arguments = [{key: value for key, value in (defaults | part.arguments).items() if key in names} for names in taken]
    return Pair(*(_instance(kind, Part(part.name, own)) for kind, own in zip(kinds, arguments, strict=True)))


def _find(name: str, place: str) -> object:
    if name in _BUILT_IN:
        return resolve_name(_BUILT_IN[name])
    if name in PAIRS:
        raise InputError(f"{name} is not a {place} but a pair, {'+'.join(PAIRS[name][:2])}")
    if ":" in name or name.endswith(".py"):
        return Reference.parse(name, "strategy").load()
    installed = import_module("importlib.metadata").entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        valid = {"strategy": NAMES, "sampler": SAMPLERS, "scheduler": SCHEDULERS}[place]
        raise InputError(unknown(place, name, [*valid, *sorted(installed.names)]))
    try:
        return installed[name].load()
    except Exception as error:
        raise InputError(f"{name} cannot be imported: {_one_line(error)}") from error


def _instance(found: Any, part: Part) -> Any:
    name = Part(part.name)
    if isinstance(found, type):
        parameters = inspect.signature(found).parameters.values()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            _check_arguments(part, [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL])
        try:
            found = found(**part.arguments)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Input ")
            raise InputError(f"{name}: {'.'.join(map(str, first['loc']))} {cause}, not {first['input']!r}") from None
        except Exception as error:
            raise InputError(f"{name} cannot be made: {_one_line(error)}") from error
    elif part.arguments:
        raise InputError(f"{name} is an instance, and takes no more arguments; give its class")
    if isinstance(found, Strategy | Sampler | Scheduler):
        return found
    from hpsearch.strategies.samplers.optuna import OptunaSampler

    return OptunaSampler(found)


def _check_arguments(part: Part, valid: list[str]) -> None:
    for key in part.arguments:
        if key not in valid:
            cause = unknown("argument", key, valid) if valid else f"unknown argument {key!r}; it takes none"
            raise InputError(f"{Part(part.name)}: {cause}")


def _misplaced(name: str, role: str, place: str) -> str:
    hint = "give it alone" if role == "strategy" else "a pair is sampler+scheduler, as in tpe+asha"
    return f"{Part(name)} is a {role}, not a {place}; {hint}"


def _role_of(value: object) -> str | None:
    """What a class or an instance can be used as."""
    roles: dict[type, str] = {Strategy: "strategy", Sampler: "sampler", Scheduler: "scheduler"}
    if optuna := sys.modules.get("optuna"):  # whoever has one of its samplers has imported it
        roles[optuna.samplers.BaseSampler] = "sampler"
    return next((role for base, role in roles.items() if issubclass(_class_of(value), base)), None)


def _class_of(value: object) -> type:
    return value if isinstance(value, type) else type(value)


def _one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
