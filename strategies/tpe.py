"""Optuna's samplers as strategies. Every trial is trained to the end."""

import math
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from hpsearch.history import History
from hpsearch.space.domains import Choice, Domain, Range
from hpsearch.space.space import Space
from hpsearch.space.values import Config
from hpsearch.strategies.base import Proposal, Start, Strategy
from hpsearch.strategies.sampling import USED_UP, covering, uniform

_ATTEMPTS = 3  # a sampler that repeats itself this often gives way to a random configuration


class OptunaSampler(Strategy):
    """Mirrors the history in an Optuna study. The sampler keeps its own generator, so a reopened study may differ."""

    def __init__(self, sampler: optuna.samplers.BaseSampler) -> None:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=sampler, direction="minimize")
        optuna.logging.set_verbosity(verbosity)
        self._study.stop = lambda: None  # type: ignore[method-assign]  # finite samplers call it; ask and tell forbid it
        self._mirrors: list[optuna.Trial] = []
        self._told = 0
        self._offer: tuple[Config, optuna.Trial] | None = None
        self._offered_at = (-1, -1)

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        if self._offered_at == (-1, -1):
            self._random = covering(history, uniform(history))
        if (fallback := self._random.first(history)) is None:
            return USED_UP
        if self._offered_at != (now := (history.jobs, len(history.results))):
            self._catch_up(history)
            self._offered_at, self._offer = now, self._sample(history, rng)
        return Start(self._offer[0] if self._offer else fallback)

    def _sample(self, history: History, rng: np.random.Generator) -> tuple[Config, optuna.Trial] | None:
        for _ in range(_ATTEMPTS):
            mirror = self._study.ask()
            if not history.tried(config := _suggest(history.space, mirror)):
                return config, mirror
            self._study.tell(mirror, state=TrialState.FAIL)
        return None

    def _catch_up(self, history: History) -> None:
        space, offer = history.space, self._offer
        for trial in history.trials[len(self._mirrors) :]:
            if offer and space.key(offer[0]) == space.key(trial.config):
                mirror, offer = offer[1], None
            else:
                given = [parameter for parameter in space.free if parameter.name in trial.config]
                self._study.enqueue_trial({p.name: _to_optuna(p.domain, trial.config[p.name]) for p in given})
                _suggest(space, mirror := self._study.ask())
            self._mirrors.append(mirror)
        if offer:
            self._study.tell(offer[1], state=TrialState.FAIL)
        for number, _ in history.results[self._told :]:
            # A broken trial is told as an infinite loss: samplers pass over failed ones, and would go there again.
            self._study.tell(self._mirrors[number], history.trials[number].loss)
        self._told = len(history.results)


class Tpe(OptunaSampler):
    """Optuna's default sampler, with its default settings and a new seed for each job."""

    def __init__(self) -> None:
        super().__init__(optuna.samplers.TPESampler())

    def _sample(self, history: History, rng: np.random.Generator) -> tuple[Config, optuna.Trial] | None:
        self._study.sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**31)))
        return super()._sample(history, rng)


def _suggest(space: Space, mirror: optuna.Trial) -> Config:
    config: Config = {}
    positions = dict.fromkeys(space.parameters, math.nan)
    for parameter in space.parents_first:
        if parameter.active(positions):
            name, domain = parameter.name, parameter.domain
            config[name] = _suggest_value(mirror, name, domain) if domain.size > 1 else domain.value(0.5)
            positions[name] = domain.position(config[name])
    return space.complete(config)


def _suggest_value(mirror: optuna.Trial, name: str, domain: Domain) -> Any:
    if isinstance(domain, Range):
        step = None if domain.log else domain.step  # Optuna allows no step on a log scale
        if domain.integer:
            value = mirror.suggest_int(name, int(domain.low), int(domain.high), step=int(step or 1), log=domain.log)
            return domain.canonical(value)
        return domain.canonical(mirror.suggest_float(name, domain.low, domain.high, step=step, log=domain.log))
    if _is_text(domain):
        return mirror.suggest_categorical(name, domain.values)
    if domain.ordered:
        return domain.nth(mirror.suggest_int(name, 0, domain.size - 1))
    return domain.nth(mirror.suggest_categorical(name, tuple(range(domain.size))))


def _to_optuna(domain: Domain, value: Any) -> Any:
    """Listed values other than text go by index, which keeps numbers ordered and `1` apart from `true`."""
    return value if isinstance(domain, Range) or _is_text(domain) else int(domain.position(value) * domain.size)


def _is_text(domain: Choice) -> bool:
    return all(isinstance(value, str) for value in domain.values)
