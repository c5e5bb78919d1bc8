"""Untried configurations: drawn at random, spread evenly, or found by walking through a nearly used-up space."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from hpsearch.history import History
from hpsearch.space.domains import Domain, Floats
from hpsearch.space.space import Space
from hpsearch.space.values import Config
from hpsearch.strategies.base import Sampler, Stop
from hpsearch.strategies.rungs import RungLog

USED_UP = Stop("every configuration has been tried", exhausted=True)

_PATIENCE = 64  # this many repeats in a row show that drawing has little left to find


class Untried:
    """The first configuration in a fixed sequence that has not been tried, which depends on the history alone."""

    def __init__(self, configs: Iterable[Config]) -> None:
        self._configs = iter(configs)
        self._next = next(self._configs, None)

    def first(self, history: History) -> Config | None:
        while self._next is not None and history.tried(self._next):
            self._next = next(self._configs, None)
        return self._next


class InOrder(Sampler):
    """A sampler that takes the first untried configuration of a fixed sequence."""

    at_end = USED_UP

    @abstractmethod
    def order(self, history: History) -> Untried:
        """The sequence, which may depend on the space and the seed."""

    def prepare(self, history: History, log: RungLog) -> None:
        super().prepare(history, log)
        self._untried = self.order(history)

    def sample(self, history: History, rng: np.random.Generator) -> Config | Stop:
        config = self._untried.first(history)
        return self.at_end if config is None else config

    def exhausted(self, history: History) -> Stop | None:
        return self.at_end if self._untried.first(history) is None else None


def covering(history: History, points: Iterable[Floats]) -> Untried:
    """The configurations at these points, and once they only repeat, all that they missed."""
    space, rng = history.space, np.random.default_rng([history.seed, 0, 1])
    return Untried(chain(until_stale(space, map(space.decode, points)), _everything(space, rng)))


def uniform(history: History) -> Iterator[Floats]:
    rng = np.random.default_rng([history.seed, 0, 2])
    while True:
        yield rng.random(len(history.space.free))


def sobol(history: History) -> Iterator[Floats]:
    """Points of which every prefix is spread evenly."""
    from scipy.stats import qmc  # slow to import

    engine = qmc.Sobol(len(history.space.free), rng=np.random.default_rng([history.seed, 0, 3]))
    while True:
        yield from engine.random(64)


def until_stale(space: Space, configs: Iterable[Config]) -> Iterator[Config]:
    """Without repeats, and ending once little but repeats comes."""
    seen: set[str] = set()
    repeats = 0
    for config in configs:
        key = space.key(config)
        repeats = repeats + 1 if key in seen else 0
        if repeats == _PATIENCE:
            return
        if not repeats:
            seen.add(key)
            yield config


def walk(space: Space, values: Callable[[Domain], Iterable[Any]]) -> Iterator[Config]:
    """Each combination of the active parameters' `values`, one at a time."""

    def extend(depth: int, config: Config, positions: dict[str, float]) -> Iterator[Config]:
        if depth == len(space.parents_first):
            yield space.complete(config)
            return
        parameter = space.parents_first[depth]
        name, domain = parameter.name, parameter.domain
        if not parameter.active(positions):
            yield from extend(depth + 1, config, positions | {name: math.nan})
            return
        for value in values(domain):
            yield from extend(depth + 1, config | {name: value}, positions | {name: domain.position(value)})

    return extend(0, {}, {})


def listed(domain: Domain) -> Iterator[Any]:
    return map(domain.nth, range(int(domain.size)))


def _everything(space: Space, rng: np.random.Generator) -> Iterator[Config]:
    """A real range on a rarely drawn branch keeps the space from ever being used up, so the walk then repeats."""
    drawn: list[Domain] = []

    def values(domain: Domain) -> Iterable[Any]:
        if domain.size < math.inf:
            return listed(domain)
        drawn.append(domain)
        return [domain.value(rng.random())]

    for _ in range(_PATIENCE**2):
        yield from walk(space, values)
        if not drawn:
            return
        drawn.clear()
