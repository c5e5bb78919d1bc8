"""Runs a pool's workers on Ray Tune.

Each Tune trial is one long-lived worker, and each of its steps carries out one order. Tune places the workers, signals
the autoscaler, streams their reports and notices their deaths. Its own trial records, which grow with every trial, and
its checkpoints, which need shared storage, stay out of the search: the study is the record.
"""

import platform
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from hpsearch.execution.messages import Order, Prepare
from hpsearch.execution.pool import Pool
from hpsearch.execution.ray.nodes import launchable_nodes, live_nodes
from hpsearch.execution.ray.session import environment
from hpsearch.execution.ray.shipping import pack_for_nodes
from hpsearch.execution.sizing import Node, Sizing, check_cluster
from hpsearch.execution.worker import Worker
from hpsearch.execution.workload import PackedObjective, Workload
from hpsearch.objectives.protocol import Resources

_MOST_WAITING = 64  # workers asked for that no node has room for yet
_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # or it prints a table even when told to be silent
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "TUNE_MAX_PENDING_TRIALS_PG": str(_MOST_WAITING),
}


class _Post:
    """Carries a message through Tune, which would otherwise flatten it and keep it."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def take(self) -> Any:
        content, self._content = self._content, None
        return content


class WorkerTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._worker: Worker | None = None
        self._order: Order | None = None
        self._rest = 0.0

    def assign(self, order: Order) -> None:
        """Calls to an actor keep their order, so this arrives before the step that Tune asks for next."""
        self._order, self._rest = order, 0.0

    def step(self) -> dict[str, Any]:
        if self._worker is None:
            self._worker, context = Worker(), ray.get_runtime_context()
            return {"post": _Post((context.current_actor, context.get_node_id(), platform.node()))}
        order, self._order = self._order, None
        if order is None:
            self._rest = min(0.01 + 1.2 * self._rest, 0.5)  # many idle workers must not swamp the driver
            time.sleep(self._rest)
        return {"post": _Post(self._worker.carry_out(order))}

    def cleanup(self) -> None:
        """Lets the last training clean up after itself."""
        if self._worker:
            self._worker.carry_out(None)


class Driver(tune.Callback):
    """Passes messages between Tune and the pool. Nothing may raise into Tune, which would skip ending the workers."""

    def __init__(
        self,
        pool: Pool,
        workload: Workload,
        packed: PackedObjective,
        sizing: Sizing,
        began: float,
        interrupted: threading.Event,
    ) -> None:
        self._pool, self._workload, self._packed, self._sizing, self._began = pool, workload, packed, sizing, began
        self._asked: dict[int, float] = {}  # when each live or awaited worker was asked for
        self._actors: dict[int, Any] = {}
        self._hired = 0
        self._placed, self._next_check = False, 0.0  # until a worker has found a node, it may be that none ever will
        self._interrupted = interrupted
        self.error: BaseException | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that is never used

    def hire(self) -> dict[str, int] | None:
        if len(self._asked) >= min(self._sizing.workers, self._pool.wanted):
            return None
        worker, self._hired = self._hired, self._hired + 1
        self._asked[worker] = time.monotonic() if self._actors else self._began
        return {"worker": worker}

    def should_stop(self) -> bool:
        if self._interrupted.is_set() and self._pool.current:
            self.error = KeyboardInterrupt()
        if self.error is None and self._pool.current:
            return False
        while self._actors:  # Tune would wait for their epochs to end
            ray.kill(self._actors.popitem()[1])
        return True

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        self._guarded(self._answer, trial.config["worker"], result["post"].take())

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        worker = trial.config["worker"]
        self._actors.pop(worker, None)
        if self._asked.pop(worker, None) is not None:
            self._guarded(self._pool.lose, worker, _cause_of_death(trial))

    def on_trial_recover(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        """Its node was pre-empted. Tune starts it anew elsewhere, where it joins like any new worker."""
        worker = trial.config["worker"]
        self._actors.pop(worker, None)
        if worker in self._asked:
            self._guarded(self._pool.lose, worker, _cause_of_death(trial), True)
        self._asked[worker] = time.monotonic()

    def on_step_end(self, iteration: int, trials: list[Any], **_: Any) -> None:
        self._guarded(self._end_dismissed_workers)
        if not self._placed and time.monotonic() > self._next_check:
            self._next_check = time.monotonic() + 2
            self._guarded(lambda: check_cluster(self._sizing.request, live_nodes(), *launchable_nodes()))

    def _end_dismissed_workers(self) -> None:
        for worker in self._pool.tick():
            del self._asked[worker]
            ray.kill(self._actors.pop(worker))

    def _answer(self, worker: int, message: Any) -> None:
        if worker not in self._asked:
            return
        if worker in self._actors:
            order = self._pool.exchange(worker, message, time.monotonic() - self._asked[worker])
        else:
            self._actors[worker], node, host = message
            self._placed = True
            self._pool.join(worker, host)
            order = self._preparation(node)
        if order:
            self._actors[worker].assign.remote(order)
        elif self._pool.current is None:
            ray.wait([self._actors[worker].cleanup.remote()], timeout=30)

    def _preparation(self, node: str) -> Prepare:
        resources = Resources(self._sizing.threads, self._sizing.request["GPU"])
        if node != ray.get_runtime_context().get_node_id():
            return Prepare(self._packed_for_nodes, resources, {})
        return Prepare(self._packed, resources, {"HOME": str(Path.home())})

    @cached_property
    def _packed_for_nodes(self) -> PackedObjective:
        return pack_for_nodes(self._workload, self._packed)

    def _guarded(self, action: Callable[..., None], *arguments: Any) -> None:
        try:
            if self.error is None:
                action(*arguments)
        except BaseException as error:
            self.error = error


class _Hiring(Searcher):
    def __init__(self, driver: Driver) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._driver = driver

    def suggest(self, trial_id: str) -> dict[str, int] | None:
        return self._driver.hire()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Forgetting(FIFOScheduler):
    """Tune holds every result of an actor until that actor ends, checkpoints and all, and has no public way not to."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        controller = tune_controller._tune_controller
        controller._actor_manager.clear_actor_task_futures(controller._trial_to_actor[trial])
        return self.CONTINUE


class _Stopping(tune.Stopper):
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._driver.should_stop()


def _cause_of_death(trial: Any) -> str:
    text = Path(trial.error_file).read_text() if trial.error_file else ""
    return text.rpartition("ray.exceptions.")[2].strip() or "Ray gave no reason"


def run_pool(driver: Driver, request: Node) -> None:
    with tempfile.TemporaryDirectory() as storage, environment(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"ray\.")
        tune.Tuner(
            tune.with_resources(WorkerTrainable, tune.PlacementGroupFactory([request])),
            tune_config=tune.TuneConfig(search_alg=_Hiring(driver), scheduler=_Forgetting(), num_samples=-1),
            run_config=tune.RunConfig(
                storage_path=storage,
                stop=_Stopping(driver),
                callbacks=[driver],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
    if driver.error:
        raise driver.error
