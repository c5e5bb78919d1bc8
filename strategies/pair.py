"""A sampler and a scheduler, composed into a strategy."""

from dataclasses import replace

import numpy as np

from hpsearch.errors import SearchError
from hpsearch.history import History, State
from hpsearch.space.values import Config
from hpsearch.strategies.base import New, Proposal, Sampler, Scheduler, Start, Stop, Strategy
from hpsearch.strategies.rungs import RungLog


class Pair(Strategy):
    """The scheduler decides on each job, and the sampler is asked when that is a new trial."""

    def __init__(self, sampler: Sampler, scheduler: Scheduler) -> None:
        self.sampler, self.scheduler = sampler, scheduler
        self.stops_early = scheduler.stops_early
        self._prepared_for: History | None = None

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        if history is not self._prepared_for:
            self._prepare(history)
        if (stop := self.sampler.exhausted(history)) is None:
            if not isinstance(job := self.scheduler.schedule(history, True, rng), New):
                return job
            if not isinstance(sampled := self.sampler.sample(history, rng), Stop):
                return Start(self._checked_config(sampled), job.until)
            stop = sampled
        if not isinstance(job := self.scheduler.schedule(history, False, rng), New):
            return job
        # More budget or time could still go to the paused trials.
        return replace(stop, exhausted=False) if any(trial.state is State.PAUSED for trial in history.trials) else stop

    def natural_budget(self, history: History, first: list[Config]) -> int | None:
        trials = self.sampler.natural_budget(history, first)
        # A full training for every configuration would leave the scheduler nothing to save.
        return None if self.stops_early and history.epochs > 1 and trials != len(first) else trials

    def remark(self, history: History) -> str | None:
        return self.sampler.remark(history)

    def _prepare(self, history: History) -> None:
        rungs = self._checked_rungs(history.epochs) if self.stops_early else [history.epochs]
        screen = None
        if len(rungs) > 1:
            from hpsearch.strategies.model.breakdowns import BreakdownScreen  # SciPy is slow to import

            screen = BreakdownScreen(history)
        log = RungLog(history, rungs, screen)
        self.scheduler.prepare(history, log)
        self.sampler.prepare(history, log)
        self._prepared_for = history

    def _checked_rungs(self, epochs: int) -> list[int]:
        rungs = list(self.scheduler.rungs(epochs))
        if rungs[-1:] != [epochs] or rungs != sorted(set(rungs).intersection(range(1, epochs + 1))):
            name = type(self.scheduler).__name__
            raise SearchError(f"{name}.rungs must return rising epochs, of which the last is {epochs}, not {rungs}")
        return rungs

    def _checked_config(self, sampled: object) -> Config:
        if not isinstance(sampled, dict):
            raise SearchError(f"{type(self.sampler).__name__}.sample must return a dict or a Stop, not {sampled!r}")
        return sampled
