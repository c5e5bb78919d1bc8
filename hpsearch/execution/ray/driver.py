"""The driver's loop: carries orders and reports between the pool and the workers' actors."""

import threading
import time
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import ray

from hpsearch.execution.messages import Order, Prepare
from hpsearch.execution.pool import Pool
from hpsearch.execution.ray.nodes import launchable_nodes, live_nodes
from hpsearch.execution.ray.shipping import pack_for_nodes
from hpsearch.execution.ray.tune import MOST_PENDING, FailedToStart, Launcher, Started, cause_in, launching
from hpsearch.execution.sizing import Sizing, check_cluster
from hpsearch.execution.workload import PackedObjective, Workload
from hpsearch.objectives.protocol import Resources

_POLL_SECONDS = 0.05
_CLUSTER_CHECK_SECONDS = 2
_CLEANUP_SECONDS = 30  # for the last training to close


class Driver:
    def __init__(self, pool: Pool, workload: Workload, packed: PackedObjective, sizing: Sizing, began: float) -> None:
        self._pool, self._workload, self._packed, self._sizing, self._began = pool, workload, packed, sizing, began
        self._numbers = count()
        self._requested_at: dict[int, float] = {}  # of each worker that is pending or started
        self._started: dict[int, Started] = {}
        self._calls: dict[Any, int] = {}  # the one call that each started worker is carrying out, oldest first
        self._any_started, self._next_cluster_check = False, 0.0

    def run(self, interrupted: threading.Event) -> None:
        """Until the pool has no more work. The workers are gone when this returns or raises."""
        with launching(self._sizing.request) as launcher:
            try:
                while self._pool.current:
                    if interrupted.is_set():
                        raise KeyboardInterrupt
                    self._step(launcher)
            finally:
                for number in list(self._started):
                    self._stop(number)

    def _step(self, launcher: Launcher) -> None:
        self._request_workers(launcher)
        for event in launcher.events(timeout=0 if self._calls else _POLL_SECONDS):
            if isinstance(event, FailedToStart):
                del self._requested_at[event.number]
                self._pool.lose(event.number, event.cause)
            else:
                self._join(event)
        if self._calls:
            for call in ray.wait(list(self._calls), timeout=_POLL_SECONDS)[0]:
                self._answer(self._calls.pop(call), call)
        for number in self._pool.tick():
            self._stop(number)
        if not self._any_started and time.monotonic() > self._next_cluster_check:  # maybe none ever will
            self._next_cluster_check = time.monotonic() + _CLUSTER_CHECK_SECONDS
            check_cluster(self._sizing.request, live_nodes(), *launchable_nodes())

    def _request_workers(self, launcher: Launcher) -> None:
        wanted = min(self._sizing.workers, self._pool.wanted, len(self._started) + MOST_PENDING)
        while len(self._requested_at) < wanted:
            number = next(self._numbers)
            self._requested_at[number] = time.monotonic() if self._any_started else self._began
            launcher.request(number)

    def _join(self, worker: Started) -> None:
        self._started[worker.number], self._any_started = worker, True
        self._pool.join(worker.number, worker.host)
        self._send(worker.number, self._preparation(worker.node))

    def _answer(self, number: int, call: Any) -> None:
        try:
            report = ray.get(call)
        except ray.exceptions.RayError as error:
            self._stop(number)
            preempted = isinstance(error, ray.exceptions.RayActorError) and error.preempted
            self._pool.lose(number, cause_in(str(error)), preempted)
            return
        order = self._pool.exchange(number, report, time.monotonic() - self._requested_at[number])
        call = self._send(number, order)
        if self._pool.current is None:
            ray.wait([call], timeout=_CLEANUP_SECONDS)

    def _send(self, number: int, order: Order | None) -> Any:
        call = self._started[number].actor.carry_out.remote(order)
        self._calls[call] = number
        return call

    def _stop(self, number: int) -> None:
        self._calls = {call: worker for call, worker in self._calls.items() if worker != number}
        del self._requested_at[number]
        self._started.pop(number).stop()

    def _preparation(self, node: str) -> Prepare:
        resources = Resources(self._sizing.threads, self._sizing.request["GPU"])
        if node != ray.get_runtime_context().get_node_id():
            return Prepare(self._packed_for_nodes, resources, {})
        return Prepare(self._packed, resources, {"HOME": str(Path.home())})  # a private Ray has a home of its own

    @cached_property
    def _packed_for_nodes(self) -> PackedObjective:
        return pack_for_nodes(self._workload, self._packed)
