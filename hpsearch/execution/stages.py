"""The driver's side: the stages of a run, which give orders to workers and take their reports."""

import math
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hpsearch.errors import InputError, SearchError
from hpsearch.execution.checkpoints import CheckpointStore
from hpsearch.execution.messages import Deliver, Order, Report, Train
from hpsearch.history import State, Trial
from hpsearch.objectives.protocol import Objective, Setup
from hpsearch.study.metrics import read_result
from hpsearch.study.study import Study
from hpsearch.util.files import write_whole

ResultCallback = Callable[[Trial, int, dict[str, float]], object]

CRASHES_ALLOWED = 3  # for one trial, without a new epoch between them
FIRST_FAILURES, LATER_FAILURES = 6, 30  # in a row, which stop the search
CHECKPOINT_SECONDS = 30.0  # the most training that a lost worker costs, if an epoch is shorter


class Stage(ABC):
    title: str
    study: Study  # whose progress to show
    usable_workers: float = 1

    @property
    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def order(self, worker: int, host: str) -> Order | None:
        """What this worker does next. Its report, or its loss, follows before it is asked again."""

    @abstractmethod
    def receive(self, worker: int, report: Report) -> None: ...

    @abstractmethod
    def lose(self, worker: int, cause: str, preempted: bool = False) -> None: ...


@dataclass
class _LoadedTrial:
    """A trial whose training is in a worker's memory."""

    trial: Trial
    epoch: int  # the last one trained there
    saved_at: float


class Trials(Stage):
    """Runs a study's jobs, an epoch at a time."""

    def __init__(
        self,
        title: str,
        study: Study,
        objective: Objective,
        checkpoints: CheckpointStore,
        logs: Path,
        on_result: ResultCallback | None,
        proven: bool = False,
    ) -> None:
        """`proven`: the objective is known to work, so no failure of a trial stops this stage."""
        self.title, self.study = title, study
        self._objective, self._checkpoints, self._logs, self._on_result = objective, checkpoints, logs, on_result
        self._busy: dict[int, _LoadedTrial] = {}
        self._paused: dict[int, _LoadedTrial] = {}  # still in their workers' memory
        self._crashes: Counter[int] = Counter()
        self._proven = proven
        self._failures: list[Report] = []  # since the last epoch that any trial completed
        self._bad_results: list[str | None] = []
        self._no_job_available = False  # saves asking the strategy again before anything has changed
        self.usable_workers = usable_workers(study)

    @property
    def done(self) -> bool:
        return not self._busy and self.study.check_done()

    def order(self, worker: int, host: str) -> Order | None:
        loaded, setup = self._busy.get(worker), None
        if loaded is None:
            held = self._paused.pop(worker, None)
            job = None if self._no_job_available or self._failing() else self.study.ask(worker, host)
            if job is None:
                self._no_job_available = True
                return None
            trial, settings = self.study.trials[job.trial], self.study.settings
            loaded = self._busy[worker] = _LoadedTrial(trial, job.epochs.start - 1, time.monotonic())
            if not (held and held.trial is trial and held.epoch == loaded.epoch):
                state = self._checkpoints.state(trial)
                assert state is not None or not loaded.epoch
                setup = Setup(job.config, job.seed, settings.epochs, settings.metric, settings.goal, state)
        trial, epoch = loaded.trial, loaded.epoch + 1
        due = epoch == trial.target or time.monotonic() - loaded.saved_at >= CHECKPOINT_SECONDS
        return Train(
            setup,
            save=self._objective.pausable and due and epoch < self.study.settings.epochs,
            snapshot_up_to=self._checkpoints.snapshot_threshold(trial, epoch) if self._objective.makes_models else None,
        )

    def receive(self, worker: int, report: Report) -> None:
        loaded, study = self._busy[worker], self.study
        trial, saved_before = loaded.trial, loaded.trial.saved
        append_to(self._logs / f"trial-{trial.number}.log", report.output)
        if report.error is not None:
            self._fail(loaded, report)
        elif report.result is not None:
            self._tell(loaded, report)
        if report.finished:
            study.finish(trial.number)
        if trial.state is State.RUNNING and study.out_of_time:
            study.release(trial.number)
        if trial.state is State.PAUSED:
            self._paused[worker] = loaded
        if trial.state is not State.RUNNING:
            self._free(worker)
        self._checkpoints.remove_stale(trial, saved_before, loaded.epoch)

    def lose(self, worker: int, cause: str, preempted: bool = False) -> None:
        trial = self._busy[worker].trial
        self._crashes[trial.number] += not preempted
        if self._crashes[trial.number] >= CRASHES_ALLOWED:
            self.receive(worker, Report(error=f"its worker died {CRASHES_ALLOWED} times\n{cause}"))
        else:
            self.study.release(trial.number)
            self._free(worker)

    def _fail(self, loaded: _LoadedTrial, report: Report) -> None:
        """An unreadable result, such as a wrong metric, stops the search, unless other trials' results were fine."""
        stops = False
        if report.bad_result and not self._proven:
            self._bad_results.append(report.error)
            furthest = max((other.reached for other in self.study.trials if other is not loaded.trial), default=0)
            stops = not furthest or (furthest <= loaded.epoch and len(self._bad_results) > 1)
        if loaded.trial.values or not stops:  # otherwise it has cost nothing, and runs again once mended
            self.study.fail(loaded.trial.number, report.error)
        if stops:
            raise InputError(report.error)
        self._failures.append(report)

    def _tell(self, loaded: _LoadedTrial, report: Report) -> None:
        trial, epoch = loaded.trial, loaded.epoch + 1
        is_new = epoch > trial.reached
        if report.snapshot is not None:
            self._checkpoints.put("model", trial, epoch, report.snapshot)
        if report.state is not None:
            self._checkpoints.put("state", trial, epoch, report.state)
            loaded.saved_at = time.monotonic()
        saved = report.state is not None if self._objective.pausable else None
        self.study.tell(trial.number, epoch, report.result, report.seconds, saved=saved)
        loaded.epoch = epoch
        if self._failures:
            self._failures, self._no_job_available = [], False
        if is_new:
            self._crashes.pop(trial.number, None)
            if self._on_result:
                self._on_result(trial, epoch, read_result(report.result, self.study.settings.metric)[1])

    def _free(self, worker: int) -> None:
        del self._busy[worker]
        self._no_job_available = False
        if self._bad_results and not self.study.history.any_finished and self.done:
            raise InputError(self._bad_results[-1])  # no trial finished, so the mistake is likely the study's
        if self._busy or not self._failures or self._proven:
            return
        has_worked, last = self.study.history.leader, self._failures[-1]
        if (
            not has_worked
            and all(each.bad_input for each in self._failures)
            and (self._failing() or self.study.check_done())
        ):
            raise InputError(last.error)
        if self._failing():
            which = f"{len(self._failures)} trials in a row" if has_worked else "the first trials all"
            raise SearchError(f"{which} failed; the last one with {last.error}")

    def _failing(self) -> bool:
        """Whether to hold back new trials until one of those that are running shows that the objective can work."""
        allowed = LATER_FAILURES if self.study.history.leader else FIRST_FAILURES
        return len(self._failures) >= allowed and not self._proven


class Delivery(Stage):
    """Has a worker write the winning model's files and score it."""

    title = "Saving the best model"

    def __init__(self, study: Study, order: Deliver, folder: Path) -> None:
        self.study, self._order, self._folder = study, order, folder
        self._assigned, self._crashes = False, 0
        self.scores: dict[str, float] | None = None

    @property
    def done(self) -> bool:
        return self.scores is not None

    def order(self, worker: int, host: str) -> Order | None:
        was_assigned, self._assigned = self._assigned, True
        return None if was_assigned else self._order

    def receive(self, worker: int, report: Report) -> None:
        append_to(self._folder / "logs" / "workers.log", report.output)
        if report.error is not None:
            raise SearchError(f"the best model could not be saved: {report.error}")
        for name, content in report.files.items():
            write_whole(self._folder / name, content)
        self.scores = dict(report.result) if isinstance(report.result, dict) else {}

    def lose(self, worker: int, cause: str, preempted: bool = False) -> None:
        self._assigned, self._crashes = False, self._crashes + (not preempted)
        if self._crashes >= CRASHES_ALLOWED:
            raise SearchError(f"the best model could not be saved, since its worker died: {cause}")


def usable_workers(study: Study) -> float:
    budget = study.settings.budget or math.inf
    # More trials than full trainings can be under way when most of them stop early.
    return 3 * budget if study.strategy.stops_early and study.settings.epochs > 1 else budget


def append_to(log: Path, output: bytes) -> None:
    if output:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as file:
            file.write(output)
