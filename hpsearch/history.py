"""The record of a search, as plain values. It is all that a strategy sees."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

import numpy as np

from hpsearch.space.domains import Floats
from hpsearch.space.space import Space
from hpsearch.space.values import Config

Goal = Literal["minimize", "maximize"]
Score = Literal["last", "best"]  # which epoch gives a trial its score


class State(StrEnum):
    RUNNING = "running"
    INTERRUPTED = "interrupted"  # its job was cut off, and is handed out again before any new one
    PAUSED = "paused"  # stopped early by the strategy, which may yet continue it
    FINISHED = "finished"
    DIVERGED = "diverged"
    FAILED = "failed"


class Origin(StrEnum):
    """Who chose a trial's configuration."""

    DEFAULTS = "defaults"  # each parameter's `default`
    PICKED = "picked"  # the user, under `trials`
    SAMPLED = "sampled"  # the strategy
    IMPORTED = "imported"  # another tool


@dataclass(slots=True)
class Trial:
    number: int
    config: Config
    seed: int
    sign: int  # 1 to minimize, -1 to maximize
    score: Score
    state: State = State.RUNNING
    values: list[float] = field(default_factory=list)  # the metric after each epoch; NaN where it diverged
    seconds: list[float] = field(default_factory=list)
    best_epoch: int | None = None
    scored_epoch: int | None = None  # the best one, or the last that was finite
    saved: int = 0  # the epoch of its checkpoint, or 0; going on repeats the epochs from there to `reached`
    target: int = 0  # the epoch up to which its latest job is to train
    paid: int = 0  # the epoch up to which that job has been charged to the budget
    charged: int = 0  # all the epochs that it has taken from the budget, repeated ones included
    host: str | None = None
    cause: str | None = None  # why it failed or diverged
    origin: Origin = Origin.SAMPLED

    @property
    def reached(self) -> int:
        return len(self.values)

    @property
    def pending(self) -> bool:
        return self.state in (State.RUNNING, State.INTERRUPTED)

    @property
    def broken(self) -> bool:
        return self.state in (State.DIVERGED, State.FAILED)

    @property
    def value(self) -> float | None:
        """Its score so far."""
        return None if self.scored_epoch is None else self.values[self.scored_epoch - 1]

    @property
    def loss(self) -> float:
        """Its score times `sign`, so lower is better. Infinite once it has failed or diverged."""
        return math.inf if self.broken or self.value is None else self.sign * self.value

    @property
    def tier(self) -> int:
        """0 if finished, 1 if unfinished and 2 if broken. A trial beats all of a higher tier, whatever their scores."""
        return 0 if self.state is State.FINISHED else 2 if self.broken else 1

    @property
    def precedence(self) -> tuple[int, float, int]:
        """A sort key, best first: by tier, then by score, then the earliest."""
        loss = math.inf if self.value is None else self.sign * self.value
        return self.tier, loss, self.number

    def losses(self) -> Floats:
        """Its score after each epoch, times `sign`. Infinite where it diverged."""
        losses = self.sign * np.array(self.values, float)
        losses = np.minimum.accumulate(losses) if self.score == "best" else losses
        return np.where(np.isnan(losses), math.inf, losses)

    def add_epoch(self, value: float, seconds: float) -> None:
        self.values.append(value)
        self.seconds.append(seconds)
        epoch, best = len(self.values), self.best_epoch
        if not math.isnan(value):
            if best is None or self.sign * (value - self.values[best - 1]) < 0:
                self.best_epoch = best = epoch
            self.scored_epoch = best if self.score == "best" else epoch


class History:
    def __init__(self, space: Space, epochs: int, goal: Goal, score: Score, seed: int = 0) -> None:
        self.space = space
        self.epochs = epochs  # of a full training
        self.sign = 1 if goal == "minimize" else -1
        self.score = score
        self.seed = seed
        self.trials: list[Trial] = []
        self.pending: dict[int, Trial] = {}  # by number: those whose job is not over
        self.results: list[tuple[int, int]] = []  # (trial, epochs reached) each time a job ended; only ever grows
        self.jobs = 0  # proposals taken so far
        self.spent = 0  # epochs charged
        self.leader: Trial | None = None  # the first by `Trial.precedence`, of those with a score
        self.budget: int | None = None  # in full trainings
        self.time_limit: float | None = None  # in seconds
        self.elapsed = 0.0  # seconds that the search has run, over all its runs and resumes
        self.pausable = True  # if not, only the trial that has just paused can go on without repeating epochs
        self.earlier: History | None = None  # a study to warm-start from; its space and epochs may differ
        self._keys: set[str] = set()
        self._keyed = 0
        self._points = np.empty((16, len(space.free)))
        self._encoded = 0

    @property
    def epochs_left(self) -> float:
        """What the budget still allows once the pending jobs are done."""
        promised = sum(trial.target - trial.paid for trial in self.pending.values())
        return math.inf if self.budget is None else self.budget * self.epochs - self.spent - promised

    @property
    def seconds_left(self) -> float:
        return math.inf if self.time_limit is None else self.time_limit - self.elapsed

    @property
    def any_finished(self) -> bool:
        return self.leader is not None and self.leader.state is State.FINISHED

    @property
    def contenders(self) -> list[Trial]:
        """The trials that may win: the finished ones; failing those, the unfinished; failing those, the broken."""
        tier = self.leader and self.leader.tier
        return [trial for trial in self.trials if trial.scored_epoch and trial.tier == tier]

    @property
    def fruitless(self) -> bool:
        """Whether there is nothing to lose by starting over: every trial that reported an epoch failed or diverged."""
        return all(trial.broken or not trial.values for trial in self.trials)

    @property
    def points(self) -> Floats:
        """Each trial's point in the space: [trial, free parameter]."""
        if len(self._points) < len(self.trials):
            self._points = np.resize(self._points, (2 * len(self.trials), len(self.space.free)))
        for trial in self.trials[self._encoded :]:
            self._points[trial.number] = self.space.encode(trial.config)
        self._encoded = len(self.trials)
        return self._points[: self._encoded]

    def tried(self, config: Config) -> bool:
        self._keys.update(self.space.key(trial.config) for trial in self.trials[self._keyed :])
        self._keyed = len(self.trials)
        return self.space.key(config) in self._keys

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        self.spent += trial.charged
        if trial.pending:
            self.pending[trial.number] = trial
        self.rank(trial)

    def rank(self, trial: Trial) -> None:
        """Update `leader` after a change to this trial."""
        if trial is self.leader and trial.state is not State.FINISHED:  # it may have fallen behind
            self.leader = min((each for each in self.trials if each.scored_epoch), key=lambda each: each.precedence)
        elif trial.scored_epoch and (self.leader is None or trial.precedence < self.leader.precedence):
            self.leader = trial
