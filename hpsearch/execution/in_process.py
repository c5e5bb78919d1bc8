"""Runs a pool's work on the calling thread, with one worker and without Ray."""

import copy
import math
import os
import platform
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

from threadpoolctl import ThreadpoolController

from hpsearch.execution.capture import TeeCapture
from hpsearch.execution.messages import Order, Prepare, Report, Train
from hpsearch.execution.pool import Pool
from hpsearch.execution.process_state import TrialState
from hpsearch.execution.signals import Interrupter, is_debugger_quit
from hpsearch.execution.worker import Worker
from hpsearch.execution.workload import Workload
from hpsearch.objectives.protocol import Objective, Resources
from hpsearch.study.settings import RunOptions
from hpsearch.util.cores import usable_cores
from hpsearch.util.streams import STDERR, redirected

# The process has one working folder and one of each global generator, so searches on several threads take turns.
_turn = threading.RLock()


def run_in_process(pool: Pool, workload: Workload, options: RunOptions, began: float) -> None:
    """A worker that the pool dismisses is replaced by a new one, as on Ray."""
    with Interrupter() as interrupter:
        for number in count():
            if pool.current is None:
                return
            with closing(_LocalWorker(options, interrupter)) as worker:
                _serve(pool, number, worker, _preparation(workload, options), began)
            began = time.monotonic()


def _serve(pool: Pool, number: int, worker: "_LocalWorker", prepare: Prepare, began: float) -> None:
    assert pool.current
    pool.join(number, platform.node())
    log = pool.current.folder / "logs" / "workers.log"
    log.parent.mkdir(exist_ok=True)
    report = worker.carry_out(prepare, stderr=log)  # where TensorFlow writes its notices as it loads
    while True:
        # Without a report, the epoch ran out of time, and the tick fails its trial.
        order = pool.exchange(number, report, time.monotonic() - began) if report else None
        if number in pool.tick() or pool.current is None:
            return
        report = worker.carry_out(order)


class _LocalWorker:
    """A worker whose settings of the process hold only while it works."""

    def __init__(self, options: RunOptions, interrupter: Interrupter) -> None:
        self._options, self._interrupter = options, interrupter
        self._capture, self._state = TeeCapture(), TrialState()
        self._worker = Worker(self._capture, ends_search=is_debugger_quit)

    def carry_out(self, order: Order | None, stderr: Path | None = None) -> Report | None:
        """None if it was an epoch that took longer than `epoch_timeout`."""
        timeout = self._options.epoch_timeout if isinstance(order, Train) else None
        with ExitStack() as stack:
            while not _turn.acquire(timeout=0.1):
                self._interrupter.check()
            stack.callback(_turn.release)
            stack.enter_context(self._state.applied())
            if self._options.cpus_per_trial:
                stack.enter_context(_thread_limit(self._options.cpus_per_trial))
            if stderr:
                stack.enter_context(redirected(stderr, STDERR))
            return self._interrupter.call(partial(self._worker.carry_out, order), timeout)

    def close(self) -> None:
        """Lets the last training clean up, also after Ctrl-C. Another Ctrl-C cuts that short."""
        with closing(self._capture), self._interrupter.postponed():
            self.carry_out(None)


@dataclass(frozen=True)
class _Unpickled:
    """In place of a packed objective."""

    workload: Workload

    def unpack(self) -> Objective:
        sys.path[:] = [str(Path(entry).absolute()) for entry in sys.path]  # they must outlast a change of folder
        if self.workload.workdir:
            os.chdir(self.workload.workdir)
        return copy.copy(self.workload.objective)  # `prepare` may change it


def _preparation(workload: Workload, options: RunOptions) -> Prepare:
    """Threads and GPUs stay as the caller has them, unless an option says otherwise."""
    threads, gpus, variables = options.cpus_per_trial, options.gpus_per_trial, {}
    if threads:
        variables["OMP_NUM_THREADS"] = str(threads)
    if gpus:
        cards, visible = math.ceil(gpus), os.environ.get("CUDA_VISIBLE_DEVICES")
        names = map(str, range(cards)) if visible is None else visible.split(",")[:cards]
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(names)
    resources = Resources(threads or usable_cores(), 1 if gpus is None else gpus, own_process=False)
    return Prepare(_Unpickled(workload), resources, variables)


@contextmanager
def _thread_limit(threads: int) -> Iterator[None]:
    """A library that first loads in the block would keep the trial's limit, so it is then given every core."""
    loaded = ThreadpoolController()
    files = {library.filepath for library in loaded.lib_controllers}
    try:
        with loaded.limit(limits=threads):
            yield
    finally:
        for library in ThreadpoolController().lib_controllers:
            if library.filepath not in files:
                library.set_num_threads(usable_cores())
