"""Matches workers with the current stage's work. It knows nothing of Ray, which only carries its messages."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hpsearch.errors import InputError, SearchError
from hpsearch.execution.messages import Order, Prepare, Report, Train
from hpsearch.execution.stages import CRASHES_ALLOWED, Stage, append_to
from hpsearch.study.study import Study

IDLE_SECONDS = 120.0  # then an idle worker is ended, so that its node can shut down
WORKER_FAILURES = 3  # in a row; then the worker is replaced, in case it is at fault, as after a CUDA error

Watcher = Callable[[Stage, int], None]  # called often, with the number of workers that are ready


@dataclass
class _WorkerState:
    host: str
    ready: bool = False
    stage: Stage | None = None  # whose order it is carrying out
    deadline: float | None = None
    failures: int = 0  # in a row
    idle_since: float | None = None
    unusable: bool = False  # preparing it failed; it stays, so that no other worker is started in its place


@dataclass(frozen=True)
class Assignment:
    """A stage, and the study that its timings and logs belong to."""

    stage: Stage
    study: Study
    folder: Path


class Pool:
    def __init__(self, work: Iterator[Assignment], epoch_timeout: float | None, watch: Watcher | None) -> None:
        self._work, self._epoch_timeout, self._watch = work, epoch_timeout, watch
        self._workers: dict[int, _WorkerState] = {}
        self._timings: defaultdict[str, float] = defaultdict(float)
        self._timings_recorded_at = time.monotonic()
        self._failed_starts = 0
        self._to_kill: list[int] = []
        self.current = next(work, None)  # None once all is done

    @property
    def ready(self) -> int:
        return sum(state.ready for state in self._workers.values())

    @property
    def wanted(self) -> float:
        """Start workers up to this number. It is 0 while one is idle."""
        idle = any(state.idle_since for state in self._workers.values())
        return 0 if idle or self.current is None else self.current.stage.usable_workers

    def join(self, worker: int, host: str) -> None:
        self._workers[worker] = _WorkerState(host)

    def exchange(self, worker: int, report: Report, waited: float) -> Order | None:
        """Take a worker's report and give its next order. `waited`: seconds since the worker was requested."""
        state = self._workers.get(worker)
        if state is None or state.unusable or self.current is None:
            return None
        if state.ready:
            for phase, seconds in report.timings.items():
                self._timings[phase] += seconds
        else:
            self._timings["startup"] += waited
            self._mark_prepared(state, report)
        if state.stage:
            stage, state.stage, state.deadline = state.stage, None, None
            state.failures = state.failures + 1 if report.error else 0
            stage.receive(worker, report)
        else:
            append_to(self.current.folder / "logs" / "workers.log", report.output + (report.error or "").encode())
        if state.failures >= WORKER_FAILURES and self.current.study.history.leader:
            self._remove(worker)
            return None
        order = None if state.unusable else self._next_order(worker, state)
        state.idle_since = None if order or state.unusable else state.idle_since or time.monotonic()
        return order

    def lose(self, worker: int, cause: str, preempted: bool = False) -> None:
        state = self._workers.pop(worker, None)
        if state and state.stage:
            state.stage.lose(worker, cause, preempted)
        elif not preempted and not (state and state.ready) and worker not in self._to_kill:
            self._failed_starts += 1
            if self._failed_starts >= CRASHES_ALLOWED and not self.ready:
                raise SearchError(f"workers die as they start: {cause}")

    def tick(self) -> list[int]:
        """Enforce the timeouts, record timings and show progress. Returns the workers to kill."""
        now = time.monotonic()
        late = [worker for worker, state in self._workers.items() if state.deadline and state.deadline < now]
        for worker in late:
            stage = self._remove(worker).stage
            assert stage
            stage.receive(worker, Report(error=f"TimeoutError: an epoch took more than {self._epoch_timeout:g} s"))
        if now - self._timings_recorded_at > 1:
            self._record_timings()
            idle = [worker for worker, state in self._workers.items() if now - (state.idle_since or now) > IDLE_SECONDS]
            for worker in idle[1:]:  # one is kept, which notices when there is work again
                self._remove(worker)
            if not self.ready:  # with no worker asking, nothing else would notice that the time is up
                self._advance()
        if self._watch and self.current:
            self._watch(self.current.stage, self.ready)
        to_kill, self._to_kill = self._to_kill, []
        return to_kill

    def _record_timings(self) -> None:
        if self.current and self._timings:
            self.current.study.add_timings(self._timings)
        self._timings, self._timings_recorded_at = defaultdict(float), time.monotonic()

    def _remove(self, worker: int) -> _WorkerState:
        self._to_kill.append(worker)
        return self._workers.pop(worker)

    def _mark_prepared(self, state: _WorkerState, report: Report) -> None:
        state.ready, state.unusable, self._failed_starts = report.error is None, report.error is not None, 0
        if all(each.unusable for each in self._workers.values()):
            raise InputError(report.error) if report.bad_input else SearchError(f"workers cannot start: {report.error}")

    def _next_order(self, worker: int, state: _WorkerState) -> Order | None:
        while self.current:
            if order := self.current.stage.order(worker, state.host):
                assert not isinstance(order, Prepare)
                state.stage = self.current.stage
                if self._epoch_timeout and isinstance(order, Train):
                    state.deadline = time.monotonic() + self._epoch_timeout
                return order
            if not self._advance():
                break
        return None

    def _advance(self) -> bool:
        if not (self.current and self.current.stage.done):
            return False
        self._record_timings()
        if self._watch:
            self._watch(self.current.stage, self.ready)
        self.current = None  # its study may be closed by the next line, even if that raises
        self.current = next(self._work, None)
        return True
