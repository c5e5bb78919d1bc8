"""Gets workers from Ray Tune, which places them, starts them and signals the autoscaler.

Each Tune trial is one long-lived worker. Its only step hands its actor to the driver, which then calls it directly:
Tune would keep the result of every step, checkpoints and all, until the trial ends. Tune's own records and checkpoints,
which need shared storage, stay out of the search: the study is the record.
"""

import platform
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from hpsearch.execution.messages import Order, Report
from hpsearch.execution.ray.environment import environment
from hpsearch.execution.sizing import Node
from hpsearch.execution.worker import Worker

MOST_PENDING = 64  # workers asked for that have not started yet
_POLL_SECONDS = 0.2
_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # or it prints a table even when told to be silent
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "TUNE_MAX_PENDING_TRIALS_PG": str(MOST_PENDING),
    "TUNE_RESULT_BUFFER_LENGTH": "1",
}


@dataclass(frozen=True)
class Started:
    """A worker that is ready for its first order."""

    number: int
    actor: Any
    placement_group: Any
    node: str
    host: str

    def stop(self) -> None:
        """Tune does not notice, so its resources must be freed here."""
        ray.kill(self.actor)
        ray.util.remove_placement_group(self.placement_group)


@dataclass(frozen=True)
class FailedToStart:
    number: int
    cause: str


Event = Started | FailedToStart


def cause_in(error_text: str) -> str:
    """Without the traceback through Ray."""
    return error_text.rpartition("ray.exceptions.")[2].strip() or "Ray gave no reason"


class WorkerTrainable(tune.Trainable):
    def step(self) -> dict[str, Any]:
        self._worker, self._pause = Worker(), 0.0
        context, group = ray.get_runtime_context(), ray.util.get_current_placement_group()
        started = Started(self.config["worker"], context.current_actor, group, context.get_node_id(), platform.node())
        return {"started": started}

    def carry_out(self, order: Order | None) -> Report:
        self._pause = 0.0 if order else min(0.01 + 1.2 * self._pause, 0.5)  # idle workers must not swamp the driver
        time.sleep(self._pause)
        return self._worker.carry_out(order)


class Launcher(tune.Callback):
    """The driver's link to Tune, which runs on another thread."""

    def __init__(self) -> None:
        self._requests: SimpleQueue[int] = SimpleQueue()
        self._events: SimpleQueue[Event | BaseException] = SimpleQueue()
        self._wake = threading.Event()
        self._pending = 0
        self.closed = False

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that is never used

    # For the driver's thread

    def request(self, number: int) -> None:
        self._requests.put(number)
        self._wake.set()

    def events(self, timeout: float) -> Iterator[Event]:
        """What has happened since the last call, waiting that long for the first. An error of Tune's is raised."""
        with suppress(Empty):
            while True:
                event, timeout = self._events.get(timeout=timeout), 0
                if isinstance(event, BaseException):
                    raise event
                yield event

    def close(self) -> None:
        self.closed = True
        self._wake.set()

    # For Tune's thread

    def run(self, request: Node, storage: str) -> None:
        try:
            tune.Tuner(
                tune.with_resources(WorkerTrainable, tune.PlacementGroupFactory([request])),
                tune_config=tune.TuneConfig(search_alg=_OnRequest(self), scheduler=_OneStep(), num_samples=-1),
                run_config=tune.RunConfig(
                    storage_path=storage,
                    stop=_WhenClosed(self),
                    callbacks=[self],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            ).fit()
        except BaseException as error:
            self._events.put(error)

    def next_request(self) -> int | None:
        if self._requests.empty():
            return None
        self._pending += 1
        return self._requests.get()

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **_: Any) -> None:
        self._pending -= 1
        self._events.put(result.pop("started"))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        self._pending -= 1
        text = Path(trial.error_file).read_text() if trial.error_file else ""
        self._events.put(FailedToStart(trial.config["worker"], cause_in(text)))

    def on_step_end(self, iteration: int, trials: list[Any], **_: Any) -> None:
        if not self._pending:  # Tune has nothing to wait for, and its loop would spin
            self._wake.wait(_POLL_SECONDS)
            self._wake.clear()


@contextmanager
def launching(request: Node) -> Iterator[Launcher]:
    """Each worker gets the resources in `request`. Stop the started ones in the block, or Tune waits for them."""
    launcher = Launcher()
    with tempfile.TemporaryDirectory() as storage, environment(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"ray\.")
        with ThreadPoolExecutor(1, "tune") as thread:
            thread.submit(launcher.run, request, storage)
            try:
                yield launcher
            finally:
                launcher.close()


class _OnRequest(Searcher):
    def __init__(self, launcher: Launcher) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._launcher = launcher

    def suggest(self, trial_id: str) -> Any:
        if self._launcher.closed:
            return Searcher.FINISHED
        number = self._launcher.next_request()
        return None if number is None else {"worker": number}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _OneStep(FIFOScheduler):
    def on_trial_result(self, *arguments: Any, **options: Any) -> str:
        return self.NOOP  # keep the actor, but ask for no more steps


class _WhenClosed(tune.Stopper):
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._launcher.closed
