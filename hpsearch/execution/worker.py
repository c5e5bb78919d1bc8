"""The worker's side: carries out orders, and turns whatever goes wrong into a report."""

import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from threadpoolctl import threadpool_limits

from hpsearch.errors import InputError
from hpsearch.execution.capture import Capture, DescriptorCapture
from hpsearch.execution.messages import Deliver, Order, Prepare, Report, Train
from hpsearch.execution.process_state import ProcessState
from hpsearch.objectives.forks import allow_children, ending_forks
from hpsearch.objectives.protocol import Objective, Setup, Training
from hpsearch.objectives.timing import stopwatch
from hpsearch.study.metrics import ResultError, numbers_in, read_result
from hpsearch.util.gpus import grow_gpu_memory
from hpsearch.util.streams import flush_output


class Worker:
    _objective: Objective
    _setup: Setup

    def __init__(
        self, capture: Capture | None = None, ends_search: Callable[[BaseException], bool] = lambda error: False
    ) -> None:
        """An error for which `ends_search` is true is raised; any other is reported."""
        self._capture, self._ends_search = capture or DescriptorCapture(), ends_search
        self._training: Training | None = None
        self._process_state: ProcessState | None = None  # restored before each trial

    def carry_out(self, order: Order | None) -> Report:
        """With no order, it closes the training that it holds."""
        report = Report()
        try:
            with ending_forks(), self._process_state.keeping_imports() if self._process_state else nullcontext():
                match order:
                    case Prepare():
                        self._prepare(order)
                    case Train():
                        self._train(order, report)
                    case Deliver():
                        self._deliver(order, report)
                    case None:
                        self._close_training()
        except (Exception, SystemExit) as error:
            if self._ends_search(error):
                raise
            report = Report(error=_describe(error))
            report.bad_input, report.bad_result = isinstance(error, InputError), isinstance(error, ResultError)
            self._close_training()
        report.output, report.timings = self._capture.take(), stopwatch.take()
        return report

    def _prepare(self, order: Prepare) -> None:
        self._capture.attach()
        os.environ.update(order.variables)
        _limit_gpus(order.resources.gpus)
        if order.resources.own_process:
            _limit_threads(order.resources.threads)
            allow_children()
        del sys.argv[1:]  # they are Ray's or the caller's, and would trip an objective that uses argparse
        self._objective = order.packed.unpack()
        self._objective.prepare(order.resources)
        self._process_state = ProcessState()

    def _train(self, order: Train, report: Report) -> None:
        if order.setup:
            self._close_training()
        began = time.perf_counter()
        if order.setup:
            with stopwatch.timing("checkpoints" if order.setup.state else "startup"):
                self._setup, self._training = order.setup, self._objective.start(order.setup)
        training = self._training
        assert training
        with stopwatch.timing("steps"):
            result = training.step()
        report.seconds, report.finished = time.perf_counter() - began, training.finished or result is None
        if result is None:
            return
        report.result = numbers_in(result)
        value, _ = read_result(report.result, self._setup.metric)
        loss = value if self._setup.goal == "minimize" else -value
        with stopwatch.timing("checkpoints"):
            if order.snapshot_up_to is not None and loss <= order.snapshot_up_to:
                report.snapshot = training.snapshot()
            if order.save and not report.finished:
                report.state = training.save()

    def _deliver(self, order: Deliver, report: Report) -> None:
        with tempfile.TemporaryDirectory() as folder, stopwatch.timing("checkpoints"):
            self._close_training()
            report.result = self._objective.deliver(order.config, order.snapshot, Path(folder))
            report.files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}

    def _close_training(self) -> None:
        training, self._training = self._training, None
        try:
            if training:
                with ending_forks():
                    training.close()
        except Exception as error:
            if self._ends_search(error):
                raise
            traceback.print_exc()  # its results are in, and the next trial is not to blame
        if self._process_state:
            flush_output()
            self._process_state.restore()
            self._capture.attach()


def _limit_threads(threads: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    threadpool_limits(threads)  # for the libraries that are loaded already


def _limit_gpus(gpus: float) -> None:
    if not gpus:  # Ray narrows these only for a worker that has some
        os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="")
    elif gpus < 1:
        grow_gpu_memory()


def _describe(error: BaseException) -> str:
    """One line, then the traceback from the user's first frame on."""
    if isinstance(error, InputError):
        return str(error)
    headline = f"{type(error).__name__}: {error}".splitlines()[0]
    own_files = (str(Path(__file__).parent), str(Path(__file__).parents[1] / "objectives"))
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(own_files):
        frames = frames.tb_next
    details = "".join(traceback.format_exception(type(error), error, frames))
    return f"{headline[:500]}\n{details[-20_000:].removeprefix(headline).strip()}".strip()
