"""Grid search, in an order that keeps a grid cut short spread over the space."""

import math
from collections import Counter
from functools import cache
from itertools import chain
from typing import Annotated

import numpy as np
from pydantic import Field

from hpsearch.errors import InputError
from hpsearch.history import History
from hpsearch.space.domains import Choice, Domain, Floats, Range
from hpsearch.space.space import Space
from hpsearch.space.values import Config
from hpsearch.strategies.base import Stop, checked
from hpsearch.strategies.untried import InOrder, Untried, listed, sobol, until_stale, walk

LEVELS = 5
LARGEST = 100_000  # a larger grid needs a budget


class Grid(InOrder):
    at_end = Stop("every point of the grid has been tried", exhausted=True)

    @checked
    def __init__(self, *, levels: Annotated[int, Field(ge=2, le=LARGEST)] = LEVELS) -> None:
        """`levels` is the number of values taken from a range that does not say which it means."""
        self.levels = levels

    def order(self, history: History) -> Untried:
        space = history.space
        axes = {parameter.name: axis(parameter.domain, self.levels) for parameter in space.free}
        spread = until_stale(space, (_at(space, axes, point) for point in sobol(history)))
        return Untried(chain(spread, walk(space, lambda domain: listed(axis(domain, self.levels)))))

    def natural_budget(self, history: History, first: list[Config]) -> int:
        points = size(history.space, self.levels)
        if points > LARGEST:
            raise InputError(f"parameters: the grid has {points:,} points; above {LARGEST:,}, give a budget or a time")
        return len(first) + points - self._covered(history.space, first)

    def remark(self, history: History) -> str | None:
        points = size(history.space, self.levels)
        left_out = points - self._covered(history.space, [trial.config for trial in history.trials])
        return f"{left_out:,} of the grid's {points:,} points were left out" if left_out else None

    def _covered(self, space: Space, configs: list[Config]) -> int:
        """How many of the grid's points are among these configurations."""
        axes = {name: axis(parameter.domain, self.levels) for name, parameter in space.parameters.items()}
        on_grid = (config for config in configs if all(value in axes[name] for name, value in config.items()))
        return len(set(map(space.key, on_grid)))


def axis(domain: Domain, levels: int = LEVELS) -> Domain:
    """A real range, or a log range of integers, gives evenly spaced values. Any other domain gives all of its own."""
    if not isinstance(domain, Range) or domain.size <= levels:
        return domain
    if domain.step is not None and not (domain.log and domain.integer and domain.step == 1):
        return domain
    inner = (np.geomspace if domain.log else np.linspace)(domain.low, domain.high, levels)[1:-1]
    rounded = [min(max(float(f"{value:.12g}"), domain.low), domain.high) for value in inner]
    return Choice(list({domain.canonical(value) for value in [domain.low, *rounded, domain.high]}))


def size(space: Space, levels: int = LEVELS) -> int:
    """Counts without listing: a parent's values matter only by the parameters that they switch off."""

    @cache
    def count(depth: int, off: frozenset[str]) -> int:
        if depth == len(space.parents_first):
            return 1
        parameter = space.parents_first[depth]
        name, values = parameter.name, axis(parameter.domain, levels)
        rules = [(child.name, rule) for child in space.parents_first for rule in child.when if rule.parent == name]
        if not rules:
            return (1 if name in off else int(values.size)) * count(depth + 1, off - {name})
        positions = [math.nan] if name in off else map(parameter.domain.position, listed(values))
        groups = Counter(frozenset(child for child, rule in rules if not rule.holds(at)) for at in positions)
        return sum(times * count(depth + 1, off - {name} | children) for children, times in groups.items())

    return count(0, frozenset())


def _at(space: Space, axes: dict[str, Domain], point: Floats) -> Config:
    pairs = zip(axes.items(), point, strict=True)
    return space.complete({name: values.nth(int(position * values.size)) for (name, values), position in pairs})
