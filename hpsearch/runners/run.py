"""Runs studies to their end on one set of warm workers."""

import importlib
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from hpsearch.errors import SearchError
from hpsearch.runners.course import course
from hpsearch.runners.nodes import launchable_nodes, live_nodes
from hpsearch.runners.options import RunOptions
from hpsearch.runners.pool import Assignment, Pool, Watcher
from hpsearch.runners.session import ray_session
from hpsearch.runners.shipping import Cargo, local_parcel
from hpsearch.runners.sizing import size_cluster, size_private
from hpsearch.runners.stages import ResultCallback
from hpsearch.sources import has_cuda_libraries, has_gpu
from hpsearch.study import Study


def run_studies(
    studies: Iterable[Study],
    cargo: Cargo,
    options: RunOptions,
    watch: Watcher | None = None,
    on_result: ResultCallback | None = None,
    began: float | None = None,
    force: bool = False,
) -> None:
    """Each study is taken when the one before it has its outcome. Ray starts only if there is something to train.

    Raises KeyboardInterrupt on SIGINT or SIGTERM, once the workers are gone. `began` is when start-up began.
    """
    began = began or time.monotonic()
    parcel = local_parcel(cargo)
    try:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            work = stack.enter_context(closing(_assignments(studies, cargo, options, on_result, scratch, force)))
            pool = Pool(work, options.epoch_timeout, watch)
            if pool.current is None:
                return
            interrupted, catch_signals = stack.enter_context(_interruptions())
            importlib.import_module("ray")  # alone: a second thread would only hold it up
            importing = threading.Thread(target=_import_ahead)  # Ray's start is mostly waiting
            importing.start()
            stack.callback(importing.join)  # an import that is still going on when Python exits fails loudly
            private = stack.enter_context(ray_session(options.address, pool.current.folder / "logs" / "ray.log"))
            catch_signals()  # Ray has replaced the handler
            importing.join()
            from hpsearch.runners.tune import Driver, run_pool

            if private:
                sizing = size_private(
                    _for_this_machine(options, cargo), live_nodes()[0], pool.current.stage.usable_workers
                )
            else:
                sizing = size_cluster(options, live_nodes() + launchable_nodes()[0])
            run_pool(Driver(pool, cargo, parcel, sizing, began, interrupted), sizing.request)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SearchError(f"{error.filename or 'a file'}: {error.strerror or error}") from error


def _for_this_machine(options: RunOptions, cargo: Cargo) -> RunOptions:
    """Ray counts the GPUs of every maker, but models are trained by TensorFlow, which needs CUDA."""
    if options.gpus_per_trial is None and cargo.objective.makes_models and not (has_gpu() and has_cuda_libraries()):
        return replace(options, gpus_per_trial=0)
    return options


def _import_ahead() -> None:
    """Most of Tune's import, and what the first proposal would otherwise keep every worker waiting for."""
    for name in "pandas", "scipy.stats":
        importlib.import_module(name)


def _assignments(
    studies: Iterable[Study],
    cargo: Cargo,
    options: RunOptions,
    on_result: ResultCallback | None,
    scratch: Path,
    force: bool,
) -> Generator[Assignment, None, None]:
    for study in studies:
        folder = study.path or Path(tempfile.mkdtemp(dir=scratch))
        for stage in course(study, cargo.objective, options, folder, on_result, force):
            yield Assignment(stage, study, folder)


@contextmanager
def _interruptions() -> Iterator[tuple[threading.Event, Callable[[], None]]]:
    """A signal only sets a flag, so that it never lands in the middle of a write."""
    interrupted = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in signals}

    def catch() -> None:
        for number in signals:
            signal.signal(number, lambda *_: interrupted.set())

    catch()
    try:
        yield interrupted, catch
    except SystemExit as error:
        if error.code != signal.SIGTERM:  # how Ray answers it while starting
            raise
        raise KeyboardInterrupt from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
