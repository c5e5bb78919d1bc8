"""Runs a pool's work on the calling thread, with one worker."""

import copy
import math
import os
import platform
import sys
import threading
import time
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

from threadpoolctl import threadpool_limits

from hpsearch.execution.in_process.interrupter import Interrupter, is_debugger_quit
from hpsearch.execution.in_process.tee import TeeCapture
from hpsearch.execution.in_process.trial_state import TrialState
from hpsearch.execution.messages import Order, Prepare, Report, Train
from hpsearch.execution.pool import Pool
from hpsearch.execution.worker import Worker
from hpsearch.execution.workload import Workload
from hpsearch.objectives.protocol import Objective, Resources
from hpsearch.study.settings import RunOptions
from hpsearch.util.cores import usable_cores
from hpsearch.util.streams import STDERR, redirected

# The process has one working folder and one of each global generator, so searches on several threads take turns.
_process_lock = threading.RLock()


def run_in_process(pool: Pool, workload: Workload, options: RunOptions, began: float) -> None:
    """A worker that the pool removes, after failures or a timeout, is replaced by a new one, as on Ray."""
    with Interrupter(options.epoch_timeout) as interrupter, threadpool_limits(options.cpus_per_trial):
        for number in count():
            if pool.current is None:
                return
            log = pool.current.folder / "logs" / "workers.log"
            log.parent.mkdir(exist_ok=True)
            with closing(_LocalWorker(interrupter, log)) as worker:
                _serve(pool, number, worker, _prepare_order(workload, options), began)
            began = time.monotonic()


def _serve(pool: Pool, number: int, worker: "_LocalWorker", prepare: Prepare, began: float) -> None:
    pool.join(number, platform.node())
    order: Order | None = prepare
    while True:
        # No report means that the epoch timed out, for which the tick fails its trial.
        if report := worker.carry_out(order):
            order = pool.exchange(number, report, time.monotonic() - began)
        if number in pool.tick() or pool.current is None:
            return


class _LocalWorker:
    """A worker that has the process only while it carries out an order."""

    def __init__(self, interrupter: Interrupter, log: Path) -> None:
        self._interrupter, self._log = interrupter, log
        self._capture, self._state = TeeCapture(), TrialState()
        self._worker = Worker(self._capture, ends_search=is_debugger_quit)

    def carry_out(self, order: Order | None) -> Report | None:
        """None if it was an epoch that took longer than `epoch_timeout`."""
        # TensorFlow writes many notices as it loads.
        quiet = redirected(self._log, STDERR) if isinstance(order, Prepare) else nullcontext()
        with _process_lock, self._state.applied(), quiet:
            return self._interrupter.call(partial(self._worker.carry_out, order), timed=isinstance(order, Train))

    def close(self) -> None:
        """Lets the last training clean up, also after Ctrl-C. Another Ctrl-C cuts that short."""
        with closing(self._capture), self._interrupter.postponed():
            self.carry_out(None)


@dataclass(frozen=True)
class _LocalObjective:
    """Stands in for a `PackedObjective`, but pickles nothing."""

    workload: Workload

    def unpack(self) -> Objective:
        sys.path[:] = [str(Path(entry).absolute()) for entry in sys.path]  # so that imports work after a chdir
        if self.workload.workdir:
            os.chdir(self.workload.workdir)
        return copy.copy(self.workload.objective)  # `prepare` may change it


def _prepare_order(workload: Workload, options: RunOptions) -> Prepare:
    """Threads and GPUs stay as the caller has them, unless an option says otherwise."""
    threads, gpus, variables = options.cpus_per_trial, options.gpus_per_trial, {}
    if threads:
        variables["OMP_NUM_THREADS"] = str(threads)
    if gpus:
        cards, visible = math.ceil(gpus), os.environ.get("CUDA_VISIBLE_DEVICES")
        names = map(str, range(cards)) if visible is None else visible.split(",")[:cards]
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(names)
    if os.environ.get("PYTHONBREAKPOINT", "").startswith("ray."):  # left by an earlier `ray.init`
        variables["PYTHONBREAKPOINT"] = ""  # pdb
    resources = Resources(threads or usable_cores(), 1 if gpus is None else gpus, own_process=False)
    return Prepare(_LocalObjective(workload), resources, variables)
