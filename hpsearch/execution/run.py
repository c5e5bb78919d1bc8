"""Runs studies to their end on one set of workers, on Ray or in this process."""

import importlib.util
import tempfile
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from hpsearch.errors import InputError, SearchError
from hpsearch.execution.in_process.runner import run_in_process
from hpsearch.execution.pipeline import pipeline
from hpsearch.execution.pool import Assignment, Pool, Watcher
from hpsearch.execution.stages import ResultCallback
from hpsearch.execution.workload import Workload
from hpsearch.study.settings import RunOptions
from hpsearch.study.study import Study


def run_studies(
    studies: Iterable[Study],
    workload: Workload,
    options: RunOptions,
    watch: Watcher | None = None,
    on_result: ResultCallback | None = None,
    began: float | None = None,
    force: bool = False,
) -> None:
    """The studies run one after another. Ray starts only if there is something to train.

    Raises KeyboardInterrupt on SIGINT or SIGTERM, once the workers are gone. `began` is when start-up began.
    """
    began = began or time.monotonic()
    try:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            work = stack.enter_context(closing(_assignments(studies, workload, options, on_result, scratch, force)))
            pool = Pool(work, options.epoch_timeout, watch)
            if pool.current is None:
                return
            if options.workers == 0:
                run_in_process(pool, workload, options, began)
            elif importlib.util.find_spec("ray") is None:
                raise InputError("Ray is not installed; install it, or run the trials in this process with 0 workers")
            else:
                from hpsearch.execution.ray.runner import run_on_ray

                run_on_ray(pool, workload, options, began)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SearchError(f"{error.filename or 'a file'}: {error.strerror or error}") from error


def _assignments(
    studies: Iterable[Study],
    workload: Workload,
    options: RunOptions,
    on_result: ResultCallback | None,
    scratch: Path,
    force: bool,
) -> Generator[Assignment, None, None]:
    for study in studies:
        folder = study.path or Path(tempfile.mkdtemp(dir=scratch))
        for stage in pipeline(study, workload.objective, options, folder, on_result, force):
            yield Assignment(stage, study, folder)
