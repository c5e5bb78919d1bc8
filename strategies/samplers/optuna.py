"""Any of Optuna's samplers as a sampler of ours."""

import copy
import math
from collections.abc import Container
from typing import Any

import numpy as np
import optuna
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.history import History
from hpsearch.space.domains import Choice, Domain, Range
from hpsearch.space.space import Space
from hpsearch.space.values import Config
from hpsearch.strategies.base import Stop
from hpsearch.strategies.rungs import RungLog
from hpsearch.strategies.samplers.random import Random

_ATTEMPTS = 3  # a sampler that repeats itself this often gives way to a random configuration


class OptunaSampler(Random):
    """Mirrors the history in an Optuna study, in which a trial is complete once its first job has ended.

    Under halving, its value there is its rank, which changes as trials are promoted. Optuna's own state for such
    trials, PRUNED, would not do: it is final, and most samplers learn from complete trials only.
    """

    def __init__(self, sampler: BaseSampler) -> None:
        self.sampler = sampler

    def sampler_for_job(self, rng: np.random.Generator) -> BaseSampler:
        """The given one keeps its own generator, so a reopened study may choose differently."""
        return self.sampler

    def prepare(self, history: History, log: RungLog) -> None:
        super().prepare(history, log)
        self._storage = _RevisableStorage()
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(storage=self._storage, sampler=self.sampler, direction="minimize")
        optuna.logging.set_verbosity(verbosity)
        self._study.stop = lambda: None  # type: ignore[method-assign]  # finite samplers call it; ask and tell forbid it
        self._mirrors: list[optuna.Trial] = []  # by the number of our trial
        self._results_read = 0
        self._told: set[int] = set()
        self._offer: tuple[Config, optuna.Trial] | None = None
        self._offered_at = (-1, -1)

    def sample(self, history: History, rng: np.random.Generator) -> Config | Stop:
        if self._offered_at != (now := (history.jobs, len(history.results))):  # asked again, it answers the same
            self._mirror_trials(history)
            self._mirror_results(history)
            self._study.sampler = self.sampler_for_job(rng)
            self._offered_at, self._offer = now, self._ask(history)
        return self._offer[0] if self._offer else super().sample(history, rng)

    def _ask(self, history: History) -> tuple[Config, optuna.Trial] | None:
        for _ in range(_ATTEMPTS):
            mirror = self._study.ask()
            if not history.tried(config := _suggest(history.space, mirror)):
                return config, mirror
            self._study.tell(mirror, state=TrialState.FAIL)
        return None

    def _mirror_trials(self, history: History) -> None:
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

    def _mirror_results(self, history: History) -> None:
        if len(self.log.rungs) > 1:
            ranks = np.nan_to_num(self.log.table().ranks(), nan=len(history.trials)).tolist()
            self._storage.revised = {mirror.number: rank for mirror, rank in zip(self._mirrors, ranks, strict=True)}
        for number, _ in history.results[self._results_read :]:
            if number not in self._told:
                self._told.add(number)
                # A broken trial is told as an infinite loss: samplers pass over failed ones, and would go there again.
                self._study.tell(self._mirrors[number], history.trials[number].loss)
        self._results_read = len(history.results)


class _RevisableStorage(InMemoryStorage):
    """Optuna forbids changing a complete trial, so this shows samplers copies that hold the `revised` values."""

    get_best_trial = BaseStorage.get_best_trial  # which asks `get_all_trials`

    def __init__(self) -> None:
        super().__init__()
        self.revised: dict[int, float] = {}  # by the trial's number in Optuna
        self._copies: dict[int, FrozenTrial] = {}

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        trials = super().get_all_trials(study_id, False, states)
        if self.revised:
            trials = [self._revise(trial) if trial.state == TrialState.COMPLETE else trial for trial in trials]
        return copy.deepcopy(trials) if deepcopy else trials

    def _revise(self, trial: FrozenTrial) -> FrozenTrial:
        if trial.number not in self._copies:
            self._copies[trial.number] = copy.copy(trial)
        shown = self._copies[trial.number]
        shown.value = self.revised[trial.number]
        return shown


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
