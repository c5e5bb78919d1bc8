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

IDLE_SECONDS = 120.0  # then a worker is let go, so that its node can shut down
WORKER_FAILURES = 3  # then it is replaced, in case the fault is its own, as after a CUDA error

Watcher = Callable[[Stage, int], None]  # called often, with the number of workers that are ready


@dataclass
class _Seat:
    host: str
    ready: bool = False
    stage: Stage | None = None  # that gave the order which it is carrying out
    deadline: float | None = None
    failures: int = 0  # in a row
    idle_since: float | None = None
    broken: bool = False  # it could not be prepared; it keeps its place, so that no other worker is put there


@dataclass(frozen=True)
class Assignment:
    """A stage, and the study whose accounts and logs it belongs to."""

    stage: Stage
    study: Study
    folder: Path


class Pool:
    def __init__(self, work: Iterator[Assignment], epoch_timeout: float | None, watch: Watcher | None) -> None:
        self._work, self._epoch_timeout, self._watch = work, epoch_timeout, watch
        self._seats: dict[int, _Seat] = {}
        self._timings: defaultdict[str, float] = defaultdict(float)
        self._booked_at = time.monotonic()
        self._failed_starts = 0
        self._dismissed: list[int] = []
        self.current = next(work, None)  # None once all is done

    @property
    def ready(self) -> int:
        return sum(seat.ready for seat in self._seats.values())

    @property
    def wanted(self) -> float:
        """How many workers there should be. While one is idle, no more are."""
        idle = any(seat.idle_since for seat in self._seats.values())
        return 0 if idle or self.current is None else self.current.stage.usable_workers

    def join(self, worker: int, host: str) -> None:
        self._seats[worker] = _Seat(host)

    def exchange(self, worker: int, report: Report, waited: float) -> Order | None:
        """Take a worker's report and give its next order. `waited` is the time since it was asked for."""
        seat = self._seats.get(worker)
        if seat is None or seat.broken or self.current is None:
            return None
        if seat.ready:
            for phase, seconds in report.timings.items():
                self._timings[phase] += seconds
        else:
            self._timings["startup"] += waited
            self._welcome(seat, report)
        if seat.stage:
            stage, seat.stage, seat.deadline = seat.stage, None, None
            seat.failures = seat.failures + 1 if report.error else 0
            stage.receive(worker, report)
        else:
            append_to(self.current.folder / "logs" / "workers.log", report.output + (report.error or "").encode())
        if seat.failures >= WORKER_FAILURES and self.current.study.history.leader:
            self._dismiss(worker)
            return None
        order = None if seat.broken else self._next_order(worker, seat)
        seat.idle_since = None if order or seat.broken else seat.idle_since or time.monotonic()
        return order

    def lose(self, worker: int, cause: str, preempted: bool = False) -> None:
        seat = self._seats.pop(worker, None)
        if seat and seat.stage:
            seat.stage.lose(worker, cause, preempted)
        elif not preempted and not (seat and seat.ready) and worker not in self._dismissed:
            self._failed_starts += 1
            if self._failed_starts >= CRASHES_ALLOWED and not self.ready:
                raise SearchError(f"workers die as they start: {cause}")

    def tick(self) -> list[int]:
        """Keep the books, and return the workers to kill."""
        now = time.monotonic()
        late = [worker for worker, seat in self._seats.items() if seat.deadline and seat.deadline < now]
        for worker in late:
            stage = self._dismiss(worker).stage
            assert stage
            stage.receive(worker, Report(error=f"TimeoutError: an epoch took more than {self._epoch_timeout:g} s"))
        if now - self._booked_at > 1:
            self.book()
            idle = [worker for worker, seat in self._seats.items() if now - (seat.idle_since or now) > IDLE_SECONDS]
            for worker in idle[1:]:  # the one that stays notices when there is work again
                self._dismiss(worker)
            if not self.ready:  # with no worker asking, nothing else would notice that the time is up
                self._advance()
        if self._watch and self.current:
            self._watch(self.current.stage, self.ready)
        dismissed, self._dismissed = self._dismissed, []
        return dismissed

    def book(self) -> None:
        if self.current and self._timings:
            self.current.study.add_timings(self._timings)
        self._timings, self._booked_at = defaultdict(float), time.monotonic()

    def _dismiss(self, worker: int) -> _Seat:
        self._dismissed.append(worker)
        return self._seats.pop(worker)

    def _welcome(self, seat: _Seat, report: Report) -> None:
        seat.ready, seat.broken, self._failed_starts = report.error is None, report.error is not None, 0
        if all(each.broken for each in self._seats.values()):
            raise InputError(report.error) if report.bad_input else SearchError(f"workers cannot start: {report.error}")

    def _next_order(self, worker: int, seat: _Seat) -> Order | None:
        while self.current:
            if order := self.current.stage.order(worker, seat.host):
                assert not isinstance(order, Prepare)
                seat.stage = self.current.stage
                if self._epoch_timeout and isinstance(order, Train):
                    seat.deadline = time.monotonic() + self._epoch_timeout
                return order
            if not self._advance():
                break
        return None

    def _advance(self) -> bool:
        if not (self.current and self.current.stage.done):
            return False
        self.book()
        if self._watch:
            self._watch(self.current.stage, self.ready)
        self.current = None  # its study may be closed by the next line, even if that raises
        self.current = next(self._work, None)
        return True
