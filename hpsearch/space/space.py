"""A search space: parameters, the conditions between them, and configurations as points.

A free parameter is one with more than one value. A point has a coordinate for each: its position from 0 to 1, or NaN
where the parameter is inactive, because its conditions do not hold.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpsearch.errors import InputError, unknown
from hpsearch.space.domains import Domain, Floats
from hpsearch.space.values import Config, dumps

NO_DEFAULT: Any = object()  # a sentinel, since None can be a default


@dataclass(frozen=True)
class Condition:
    """Holds when the parent is active and its position lies in one of the spans."""

    parent: str
    spans: tuple[tuple[float, float], ...]

    def holds(self, positions: Any) -> NDArray[np.bool_]:
        return np.any([(positions >= low - 1e-12) & (positions <= high + 1e-12) for low, high in self.spans], axis=0)


@dataclass(frozen=True)
class Parameter:
    name: str
    domain: Domain
    default: Any = NO_DEFAULT
    when: tuple[Condition, ...] = ()

    def active(self, positions: Mapping[str, Any]) -> Any:
        """Whether all conditions hold, given the parents' positions as numbers or as arrays."""
        return np.all([each.holds(positions[each.parent]) for each in self.when], axis=0) if self.when else True


class Space:
    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.free = tuple(parameter for parameter in parameters if parameter.domain.size > 1)
        parents = {parameter.name: [condition.parent for condition in parameter.when] for parameter in parameters}
        self.parents_first = tuple(self.parameters[name] for name in TopologicalSorter(parents).static_order())

    @property
    def has_defaults(self) -> bool:
        return any(parameter.default is not NO_DEFAULT for parameter in self.free)

    def snap(self, points: Floats) -> Floats:
        """Move each row of [n, free] to the point of the configuration that it decodes to."""
        positions = self._positions(points)
        columns = [positions[parameter.name] for parameter in self.free]
        return np.array(columns).reshape(len(self.free), len(points)).T

    def decode(self, point: Floats) -> Config:
        positions = self._positions(np.asarray(point, float)[None])
        return {
            name: copy.deepcopy(parameter.domain.value(positions[name][0]))
            for name, parameter in self.parameters.items()
            if not math.isnan(positions[name][0])
        }

    def encode(self, config: Config) -> Floats:
        """Also takes configurations from outside the space; see the domains' `position`."""
        return np.array([p.domain.position(config[p.name]) if p.name in config else math.nan for p in self.free])

    def key(self, config: Config) -> str:
        """Equal for equal configurations, with 1, 1.0, "1" and true kept apart."""
        return dumps(sorted(config.items(), key=lambda item: item[0]))

    def complete(self, given: Config, place: str = "", strict: bool = True) -> Config:
        """Fill in what `given` leaves out: a default, or else a range's middle or the first named choice.

        Unless `strict`, `given` may hold values from outside the space.
        """
        for name in given:
            if name not in self.parameters:
                raise InputError(f"{place}: {unknown('parameter', name, self.parameters)}")
        config: Config = {}
        positions = dict.fromkeys(self.parameters, math.nan)
        for parameter in self.parents_first:
            name, domain = parameter.name, parameter.domain
            if not parameter.active(positions):
                continue
            value = given.get(name, parameter.default)
            if value is NO_DEFAULT:
                value = domain.value(0.5 if domain.ordered else 0)
            if strict and value not in domain:
                raise InputError(f"{place}.{name}: {value!r} is not among its values ({domain})")
            config[name] = domain.canonical(value) if value in domain else value
            positions[name] = domain.position(value)
        return {name: config[name] for name in self.parameters if name in config}

    def _positions(self, points: Floats) -> dict[str, Floats]:
        # A coordinate that was inactive may become active, and then needs a value.
        columns = dict(zip((p.name for p in self.free), np.where(np.isnan(points), 0.5, points).T, strict=True))
        positions: dict[str, Floats] = {}
        for parameter in self.parents_first:
            name = parameter.name
            snapped = parameter.domain.snap(columns[name]) if name in columns else np.full(len(points), 0.5)
            positions[name] = np.where(parameter.active(positions), snapped, np.nan) if parameter.when else snapped
        return positions
