"""Reads the `parameters` mapping of a study into a space."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError
from typing import Any

from hpsearch.errors import InputError, unknown
from hpsearch.space.domains import Choice, Domain, Range
from hpsearch.space.foreign import translate
from hpsearch.space.space import NO_DEFAULT, Condition, Parameter, Space
from hpsearch.space.values import Config, dumps, is_number, plain

Specs = dict[str, dict[str, Any]]

MAX_PARAMETERS = 1000
_RANGE_KEYS = ("min", "max", "log", "step", "type")
_KEYS = (*_RANGE_KEYS, "values", "value", "default", "when")


def long_form(parameters: Mapping[str, Any]) -> Specs:
    """Plain data, with the short forms and other libraries' distributions written out."""
    if not isinstance(parameters, Mapping):
        raise InputError("parameters: expected a mapping from names to ranges or choices")
    if len(parameters) > MAX_PARAMETERS:
        raise InputError(f"parameters: {len(parameters)} is more than the limit of {MAX_PARAMETERS}")
    specs = {}
    for name, spec in parameters.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"parameters: the name {name!r} must be text")
        place = f"parameters.{name}"
        spec = plain(translate(spec, place), place)
        if not isinstance(spec, dict):
            spec = {"values": spec} if isinstance(spec, list) else {"value": spec}
        specs[name] = spec
    return specs


def listed_in(trials: Iterable[Config]) -> Specs:
    """The smallest space of choices that holds these configurations."""
    seen: dict[str, dict[str, Any]] = {}
    for trial in trials:
        for name, value in trial.items():
            seen.setdefault(name, {})[dumps(value)] = value
    return {name: {"values": list(values.values())} for name, values in seen.items()}


def read_space(parameters: Mapping[str, Any]) -> Space:
    specs = long_form(parameters)
    unconditional = {name: _parameter(name, spec) for name, spec in specs.items()}
    try:
        return Space(
            [
                replace(parameter, when=_conditions(name, specs[name].get("when", {}), unconditional))
                for name, parameter in unconditional.items()
            ]
        )
    except CycleError as error:
        raise InputError(f"parameters: the conditions form a circle: {' -> '.join(error.args[1])}") from None


def _parameter(name: str, spec: dict[str, Any]) -> Parameter:
    place = f"parameters.{name}"
    for key in spec:
        if key not in _KEYS:
            raise InputError(f"{place}: {unknown('key', key, _KEYS)}")
    kinds = ["values" in spec, "value" in spec, any(key in spec for key in _RANGE_KEYS)]
    if sum(kinds) != 1:
        raise InputError(f"{place}: give exactly one of `min` and `max`, `values`, or `value`")
    domain = _range(spec, place) if kinds[2] else _choice(spec.get("values", [spec.get("value")]), place)
    default = spec.get("default", NO_DEFAULT)
    if default is not NO_DEFAULT and default not in domain:
        raise InputError(f"{place}.default: {default!r} is not among its values ({domain})")
    return Parameter(name, domain, default)


def _choice(values: Any, place: str) -> Choice:
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"{place}: `values` must be a list with at least one value")
    seen = set()
    for value in values:
        if dumps(value) in seen:
            raise InputError(f"{place}: {value!r} is listed twice")
        seen.add(dumps(value))
    return Choice(values)


def _range(spec: dict[str, Any], place: str) -> Domain:
    for key in ("min", "max", "step"):
        if key not in spec and key != "step":
            raise InputError(f"{place}: a range needs `{key}`")
        if key in spec and not (is_number(spec[key]) and abs(spec[key]) < 1e300):
            raise InputError(f"{place}.{key}: expected a finite number, not {spec[key]!r}")
    low, high, step, log = spec["min"], spec["max"], spec.get("step"), spec.get("log", False)
    if not isinstance(log, bool):
        raise InputError(f"{place}.log: expected true or false, not {log!r}")
    if low > high:
        raise InputError(f"{place}: the range is empty, since min {low} is above max {high}")
    if log and low <= 0:
        raise InputError(f"{place}: a log range must start above 0, not at {low}")
    if step is not None and step <= 0:
        raise InputError(f"{place}.step: must be above 0, not {step}")

    integer = _is_integer(spec, place)
    kind = int if integer else float
    low, high, step = kind(low), kind(high), kind(step or 0) or (1 if integer else None)
    if low == high:
        return Choice([low])
    domain = Range(low, high, log, step, integer)
    if step:
        steps = (high - low) / step
        if steps > 2**52:
            raise InputError(f"{place}: the range has more steps than the limit of 2^52")
        if not math.isclose(steps, round(steps), rel_tol=1e-12, abs_tol=1e-9) or step > (high - low) * 1.5:
            below = low + math.floor(steps) * step
            nearest = f"{below:.12g} or {below + step:.12g}"
            raise InputError(f"{place}: steps of {step} from {low} never reach max {high}; end at {nearest}")
    return domain


def _is_integer(spec: dict[str, Any], place: str) -> bool:
    low, high, step = spec["min"], spec["max"], spec.get("step")
    if "type" not in spec:
        written_as_integers = isinstance(low, int) and isinstance(high, int)
        if written_as_integers and (low, high, step) == (0, 1, None):
            raise InputError(
                f"{place}: {{min: 0, max: 1}} is ambiguous; write 0.0 and 1.0 for real numbers, or [0, 1] for those two"
            )
        return written_as_integers and (step or 1) % 1 == 0
    if spec["type"] not in ("int", "float"):
        raise InputError(f"{place}.type: {unknown('type', spec['type'], ['int', 'float'])}")
    if spec["type"] == "int" and any(number % 1 for number in (low, high, step or 1)):
        raise InputError(f"{place}: an integer range needs whole numbers for min, max and step")
    return spec["type"] == "int"


def _conditions(name: str, when: Any, parameters: dict[str, Parameter]) -> tuple[Condition, ...]:
    place = f"parameters.{name}.when"
    if not isinstance(when, dict):
        raise InputError(f"{place}: expected a mapping, such as {{optimizer: sgd}}")
    for parent in when:
        if parent not in parameters:
            raise InputError(f"{place}: {unknown('parameter', parent, parameters)}")
    return tuple(
        Condition(parent, _spans(parameters[parent].domain, wanted, f"{place}.{parent}"))
        for parent, wanted in when.items()
    )


def _spans(domain: Domain, wanted: Any, place: str) -> tuple[tuple[float, float], ...]:
    """The intervals of the parent's positions in which a condition holds."""
    if isinstance(wanted, dict) and wanted not in domain:
        return (_span_between(domain, wanted, place),)
    values = wanted if isinstance(wanted, list) and wanted and wanted not in domain else [wanted]
    for value in values:
        if value not in domain:
            raise InputError(f"{place}: {value!r} is not among that parameter's values ({domain})")
    if domain.size == math.inf:
        raise InputError(f"{place}: a real parameter almost never equals one value; use {{min: ..., max: ...}}")
    return tuple((domain.position(value), domain.position(value)) for value in values)


def _span_between(domain: Domain, bounds: dict[str, Any], place: str) -> tuple[float, float]:
    if not domain.ordered or not set(bounds) <= {"min", "max"} or not all(map(is_number, bounds.values())):
        raise InputError(f"{place}: expected a value, a list of values, or numeric `min` and `max`")
    low = max(bounds.get("min", -math.inf), domain.value(0))
    high = min(bounds.get("max", math.inf), domain.value(1))
    if low > high:
        raise InputError(f"{place}: none of that parameter's values ({domain}) lies within these bounds")
    return domain.position(low), domain.position(high)
