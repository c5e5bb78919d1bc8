"""Distributions written with `ray.tune` or Optuna, as our own parameter specs. Imports neither library."""

import math
from typing import Any

from hpsearch.errors import InputError


def translate(spec: Any, place: str) -> Any:
    """The spec of a Tune or Optuna distribution. Anything else comes back unchanged."""
    module = type(spec).__module__
    if module.startswith("optuna."):
        return _from_optuna(spec, place)
    if module.startswith("ray.tune."):
        return _from_tune(spec, place)
    if isinstance(spec, dict) and list(spec) == ["grid_search"]:
        raise InputError(f'{place}: tune.grid_search cannot be honoured; list the values and use strategy="grid"')
    if isinstance(spec, dict) and any(type(item).__module__.startswith("ray.tune.") for item in spec.values()):
        raise InputError(f"{place}: a nested Tune space cannot be honoured; give each parameter its own name")
    return spec


def _from_optuna(spec: Any, place: str) -> dict[str, Any]:
    if hasattr(spec, "choices"):
        return {"values": list(spec.choices)}
    if not hasattr(spec, "low"):
        raise InputError(f"{place}: Optuna's {type(spec).__name__} cannot be honoured")
    kind = "int" if isinstance(spec.low, int) else "float"
    step = {"step": spec.step} if spec.step else {}
    return {"min": spec.low, "max": spec.high, "log": spec.log, "type": kind} | step


def _from_tune(spec: Any, place: str) -> dict[str, Any]:
    kind, sampler = type(spec).__name__, spec.get_sampler()
    step = getattr(sampler, "q", None)
    shape = type(sampler.sampler if step else sampler).__name__.lstrip("_")
    if kind == "Categorical":
        return {"values": list(spec.categories)}
    if kind not in ("Float", "Integer") or shape not in ("Uniform", "LogUniform"):
        name = "sample_from" if kind == "Function" else "randn" if shape == "Normal" else f"{kind} ({shape})"
        raise InputError(f"{place}: tune.{name} cannot be honoured; use a bounded range, or `when` for a condition")
    low, high = spec.lower, spec.upper
    if kind == "Integer" and step in (None, 1):
        high -= 1  # Tune leaves out an integer range's upper end unless it is quantised
    elif kind == "Integer":
        low, high = math.ceil(low / step) * step, high // step * step
    bounds = {"min": low, "max": high, "log": shape == "LogUniform", "type": "int" if kind == "Integer" else "float"}
    return bounds | ({"step": step} if step else {})
