"""Ask, tell and the budget."""

import copy
import json
import math
import platform
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from hpsearch.errors import InputError
from hpsearch.history import Goal, Score, State, Trial
from hpsearch.space.values import Config
from hpsearch.strategies import Strategy
from hpsearch.study.defaults import check_arguments, default_score, make_settings, python_options
from hpsearch.study.lifecycle import SEARCHING_AGAIN, Ending, Phase
from hpsearch.study.metrics import read_result
from hpsearch.study.next_job import Work, limit_reached, next_work, with_work_left_undone
from hpsearch.study.objective_specs import AskTellSpec, ImportedSpec
from hpsearch.study.opening import open_store
from hpsearch.study.outcome import Outcome
from hpsearch.study.record import Record, new_history
from hpsearch.study.settings import RunOptions, Settings
from hpsearch.study.store import EpochRow, JobRow, Store

Clock = Callable[[], float]

# The open studies by folder. A new Study closes an older one there, so that a notebook's cell can be run again.
_writers: weakref.WeakValueDictionary[Path, "Study"] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Job:
    trial: int
    config: Config
    seed: int
    epochs: range


@dataclass
class _Lease:
    """A job that is out with a worker."""

    row: int
    worker: int
    next_epoch: int
    since: float


class Study(Record):
    """A search that hands out jobs and records their results. Given a folder that holds it already, it goes on."""

    _frozen = False

    def __init__(
        self,
        parameters: Mapping[str, Any] | None = None,
        strategy: Any = "auto",
        budget: int | None = None,
        epochs: int = 1,
        goal: Goal | None = None,
        seed: int = 0,
        path: str | Path | None = None,
        *,
        metric: str | None = None,
        score: Score | None = None,
        trials: Sequence[Config] = (),
        time: str | float | None = None,
        warm_start: str | Path | Record | None = None,
        pausable: bool = True,
        clock: Clock = time.monotonic,
        **options: Any,
    ) -> None:
        """`options` are any other of the `Settings` that say what is searched."""
        check_arguments(options, [name for name in python_options() if name not in RunOptions.options()])
        score = default_score(path, keeps_weights=False) if score is None else score
        options |= {"parameters": parameters, "trials": trials, "strategy": strategy, "budget": budget, "time": time}
        options |= {"epochs": epochs, "metric": metric, "goal": goal, "score": score, "seed": seed}
        settings, strategy = make_settings(options | {"pausable": pausable})
        self._begin(settings, strategy, path, warm_start, clock)

    @classmethod
    def from_settings(
        cls,
        settings: Settings,
        strategy: Strategy,
        path: str | Path | None,
        warm_start: str | Path | Record | None = None,
        harmless_edit: bool = False,
    ) -> Self:
        study = cls.__new__(cls)
        study._begin(settings, strategy, path, warm_start, time.monotonic, harmless_edit)
        return study

    @staticmethod
    def open(path: str | Path) -> Record:
        """Read a stored study, also while a search is writing to it."""
        return Record(Store.read(Path(path)), Path(path))

    def _begin(
        self,
        settings: Settings,
        strategy: Strategy,
        path: str | Path | None,
        warm_start: str | Path | Record | None,
        clock: Clock,
        harmless_edit: bool = False,
    ) -> None:
        folder = None if path is None else Path(path).expanduser().absolute()
        earlier = self.open(warm_start) if isinstance(warm_start, str | Path) else warm_start
        if folder and (holder := _writers.get(folder.resolve())):
            holder._close("a newer Study in this process has opened that folder; use the newest, or make another")
        super().__init__(open_store(settings, folder, earlier, harmless_edit), folder)
        if folder:
            _writers[folder.resolve()] = self
        self._closed_because: str | None = None
        self.strategy = strategy
        self._mutex = threading.RLock()
        self._leases: dict[int, _Lease] = {}
        self._just_paused: list[Trial] = []  # without checkpoints, these can go on only as the very next job
        self._clock, self._clock_zero = clock, clock() - self.history.elapsed
        with self._writing():
            self._store.end_open_jobs(self.history.elapsed)
            for trial in self.trials:
                if trial.pending or (trial.saved and not settings.pausable):
                    trial.state = State.INTERRUPTED if trial.pending else trial.state
                    self._lose_worker_state(trial)
                    self._store.update_trial(trial)
            self._end_at_a_limit()

    def close(self) -> None:
        """Unlock the folder. The study can still be read."""
        self._close("it has been closed; make a new Study with that path to go on")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def ask(self, worker: int | None = None, host: str | None = None) -> Job | None:
        """The next job, or None if there is nothing to do now."""
        with self._mutex:
            work = self._next_work()
            with self._writing():
                for paused in self._just_paused:
                    if work is None or paused is not work.trial:
                        paused.saved = 0
                        self._store.update_trial(paused)
                self._just_paused.clear()
                return None if work is None else self._hand_out(*work, worker, host or platform.node())

    def tell(
        self, trial: int, epoch: int, result: Any, seconds: float | None = None, *, saved: bool | None = None
    ) -> bool:
        """Record an epoch's value or dict of metrics, and return whether its job has more epochs to train.

        `saved` says whether the trial's state after this epoch is kept. By default it is, where a job ends.
        """
        value, metrics = read_result(result, self.settings.metric)
        if seconds is not None and not 0 <= seconds < math.inf:
            raise InputError(f"seconds: expected a time of at least 0, not {seconds!r}")
        with self._mutex:
            told, lease, now = self._trial(trial), self._leases.get(trial), self._tick()
            # A loop that does not break at a NaN goes on telling. Those epochs are charged, but not scored.
            after_the_end = told.state is State.DIVERGED and told.paid < epoch <= told.target
            if lease is None and not after_the_end:
                raise InputError(f"trial {trial} is {told.state}, and has no job to tell epoch {epoch} for")
            if lease and epoch != lease.next_epoch:
                raise InputError(f"trial {trial} must be told epoch {lease.next_epoch} next, not {epoch}")
            epoch = int(epoch)
            seconds = float(seconds if seconds is not None else now - lease.since if lease else 0)
            value = value if math.isfinite(value) else math.nan
            is_new = epoch > told.reached and not after_the_end
            with self._writing():
                if epoch > told.paid:
                    self._charge(told, epoch)
                    row = EpochRow(told.number, epoch, value, json.dumps(metrics), seconds, now, not is_new)
                    self._store.add_epoch(row)
                if is_new:
                    told.add_epoch(value, seconds)
                    self.history.rank(told)
                if lease:
                    lease.next_epoch, lease.since = epoch + 1, now
                    self._advance(told, epoch, value, saved)
                self._store.update_trial(told)
                self._end_at_a_limit()
            return told.state is State.RUNNING

    def finish(self, trial: int) -> None:
        """Count a trial as finished before its last epoch, as when its objective stops early. It can still win."""
        with self._mutex:
            if self._trial(trial).values:
                self._end(trial, State.FINISHED, None)
            else:
                self.fail(trial, "it ended without reporting a result")

    def fail(self, trial: int, cause: object) -> None:
        """Count a trial as failed. The epoch that it failed in is charged, and it can no longer win."""
        self._end(trial, State.FAILED, str(cause).encode(errors="replace").decode())

    def release(self, trial: int) -> None:
        """Take back a job whose worker is gone. It is handed out again, and lost epochs are redone without charge."""
        with self._writing():
            released = self._trial(trial)
            if lease := self._leases.pop(trial, None):
                released.state = State.INTERRUPTED
                self._lose_worker_state(released)
                self._store.end_job(lease.row, self._tick())
                self._store.update_trial(released)
                self._end_at_a_limit()

    def forget(self, trial: int) -> None:
        """Note that a trial's saved state is gone, so that continuing it repeats its epochs."""
        with self._writing():
            self._trial(trial).saved = 0
            self._store.update_trial(self.trials[trial])

    def start_over_without_results(self) -> None:
        """Removes the trials if none has reported a result: the objective was broken, so their settings run again."""
        with self._writing():
            if self.trials and not self._leases and not any(trial.values for trial in self.trials):
                self._store.remove_trials()
                for name, value in SEARCHING_AGAIN.items():
                    self._set_fact(name, value)
                self.history = new_history(self.settings, self.facts.get("earlier"))

    def note(self, name: str, value: Any) -> None:
        """Store a named value among the study's `facts`."""
        with self._writing():
            self._set_fact(name, value)

    def enter(self, phase: Phase) -> None:
        """Begin a phase of choosing or delivering a winner. Any earlier winner is dropped."""
        with self._writing():
            self._set_fact("phase", phase)
            self._set_fact("outcome", None)

    def conclude(self, outcome: Outcome) -> None:
        """Record the winner. Each score on the test split is counted, since it may steer what the user does next."""
        with self._writing():
            self._set_fact("phase", Phase.FINISHED)
            self._set_fact("outcome", outcome)
            if outcome["test"]:
                self._set_fact("test_scorings", self.test_scorings + 1)

    def add_timings(self, seconds: dict[str, float]) -> None:
        with self._writing():
            self._store.add_timings(seconds)
            self.timings = self._store.timings()

    def check_done(self) -> bool:
        """Like `done`, but if no job is out it first asks the strategy whether another will come."""
        with self._mutex:
            return not self._leases and self._next_work() is None

    @property
    def out_of_time(self) -> bool:
        self._tick()
        return self.history.seconds_left <= 0

    def _close(self, cause: str) -> None:
        with self._mutex:
            if self.path and self.live:
                self._store.close()
                self._store, self.live, self._closed_because = Store.read(self.path), False, cause

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._mutex:
            if self._closed_because:
                raise InputError(f"this Study can no longer write to {self.path}, since {self._closed_because}")
            with self._store.transaction():
                yield

    def _next_work(self) -> Work | None:
        """If there is no work and no job is out, this also records the end of the search."""
        if self.done:
            return None
        self._tick()
        work = next_work(self.history, self.strategy, self.settings.trials)
        if isinstance(work, Work):
            return work
        if not self._leases:
            with self._writing():
                self._end_search(work)
        return None

    def _end_at_a_limit(self) -> None:
        """So that `done` is true as soon as the last job that the budget or the time allows is over."""
        if not (self._leases or self.done) and (ending := limit_reached(self.history, self.strategy)):
            self._end_search(ending)

    def _end_search(self, ending: Ending) -> None:
        ending = with_work_left_undone(ending, self.history, self.strategy, self.settings.trials)
        self._set_fact("ending", ending._asdict())
        trains_itself = not isinstance(self.settings.objective, AskTellSpec | ImportedSpec)
        needs_winner = trains_itself and self.history.leader and not self.outcome
        self._set_fact("phase", Phase.FINALISTS if needs_winner else Phase.FINISHED)

    def _hand_out(self, trial: Trial, until: int, worker: int | None, host: str) -> Job:
        history, now, redone = self.history, self._tick(), trial.state is State.INTERRUPTED
        if worker is None:
            worker = min(set(range(len(self._leases) + 1)) - {lease.worker for lease in self._leases.values()})
        if self.outcome:
            self._set_fact("outcome", None)
        if not redone:
            history.jobs += 1
            trial.target, trial.paid = until, trial.saved
        trial.state, trial.host = State.RUNNING, host
        if trial.number == len(self.trials):
            history.add(trial)
            self._store.add_trial(trial)
        else:
            history.pending[trial.number] = trial
            self._store.update_trial(trial)
        row = self._store.add_job(JobRow(trial.number, trial.saved + 1, until, worker, host, now, None, redone))
        self._leases[trial.number] = _Lease(row, worker, trial.saved + 1, now)
        return Job(trial.number, copy.deepcopy(trial.config), trial.seed, range(trial.saved + 1, until + 1))

    def _advance(self, trial: Trial, epoch: int, value: float, saved: bool | None) -> None:
        if math.isnan(value):
            self._close_job(trial, State.DIVERGED, f"the value at epoch {epoch} was not finite")
        elif epoch == self.history.epochs:
            self._close_job(trial, State.FINISHED, None)
        elif epoch == trial.target:
            trial.saved = trial.saved if saved is False else epoch
            self._close_job(trial, State.PAUSED, None)
            if not self.settings.pausable:
                self._just_paused.append(trial)
        elif saved:
            trial.saved = epoch

    def _end(self, number: int, state: State, cause: str | None) -> None:
        with self._writing():
            trial = self._trial(number)
            if trial.pending or trial.state is State.PAUSED:
                if trial.pending and state is State.FAILED:
                    self._charge(trial, trial.paid + 1)
                self._close_job(trial, state, cause)
                self._store.update_trial(trial)
                self._end_at_a_limit()

    def _close_job(self, trial: Trial, state: State, cause: str | None) -> None:
        trial.state, trial.cause = state, cause
        if state is not State.PAUSED:
            trial.saved = 0
        self.history.rank(trial)
        self.history.pending.pop(trial.number, None)
        self.history.results.append((trial.number, trial.reached))
        self._store.add_result(trial.number, trial.reached)
        if lease := self._leases.pop(trial.number, None):
            self._store.end_job(lease.row, self._tick())

    def _lose_worker_state(self, trial: Trial) -> None:
        """An objective that cannot save checkpoints has its state only in its worker, so the trial starts again."""
        if not self.settings.pausable:
            trial.saved = 0

    def _charge(self, trial: Trial, epoch: int) -> None:
        trial.paid = epoch
        trial.charged += 1
        self.history.spent += 1

    def _trial(self, number: int) -> Trial:
        if not isinstance(number, int | np.integer) or not 0 <= number < len(self.trials):
            raise InputError(f"there is no trial {number!r}")
        return self.trials[number]

    def _set_fact(self, name: str, value: Any) -> None:
        self._store.set_fact(name, value)
        self.facts[name] = value

    def _tick(self) -> float:
        self.history.elapsed = self._clock() - self._clock_zero
        return self.history.elapsed
