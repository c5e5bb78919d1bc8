"""The worker's side: carries out orders, and turns whatever goes wrong into a report."""

import fcntl
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from threadpoolctl import threadpool_limits

from hpsearch.errors import InputError
from hpsearch.execution.messages import Deliver, Order, Prepare, Report, Train
from hpsearch.execution.process_state import ProcessState
from hpsearch.objectives.forks import allow_children, ending_forks
from hpsearch.objectives.protocol import Objective, Resources, Setup, Training
from hpsearch.objectives.timing import stopwatch
from hpsearch.study.metrics import ResultError, numbers_in, read_result
from hpsearch.util.gpus import grow_gpu_memory
from hpsearch.util.streams import STDERR, STDOUT, flush_output

_MOST_OUTPUT = 2**22  # bytes for one epoch; the end is kept


class Worker:
    _objective: Objective
    _setup: Setup

    def __init__(self) -> None:
        self._training: Training | None = None
        self._process_state: ProcessState | None = None
        self._output = _nameless_file()
        _send_output_to(self._output)

    def carry_out(self, order: Order | None) -> Report:
        report = Report()
        try:
            with ending_forks():
                match order:
                    case Prepare():
                        self._prepare(order)
                    case Train():
                        self._train(order, report)
                    case Deliver():
                        self._deliver(order, report)
                    case None:
                        self._drop_training()
        except (Exception, SystemExit) as error:
            report = Report(error=_describe(error))
            report.bad_input, report.bad_result = isinstance(error, InputError), isinstance(error, ResultError)
            self._drop_training()
        report.output, report.timings = self._take_output(), stopwatch.take()
        return report

    def _prepare(self, order: Prepare) -> None:
        os.environ.update(order.variables)
        _keep_within(order.resources)
        allow_children()
        del sys.argv[1:]  # Ray's own
        self._objective = order.packed.unpack()
        self._objective.prepare(order.resources)
        self._process_state = ProcessState()

    def _train(self, order: Train, report: Report) -> None:
        if order.setup:
            self._drop_training()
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
            self._drop_training()
            report.result = self._objective.deliver(order.config, order.snapshot, Path(folder))
            report.files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}

    def _drop_training(self) -> None:
        training, self._training = self._training, None
        try:
            if training:
                with ending_forks():
                    training.close()
        except Exception:
            traceback.print_exc()  # its results are in, and the next trial is not to blame
        if self._process_state:
            flush_output()
            self._process_state.restore()
            _send_output_to(self._output)

    def _take_output(self) -> bytes:
        flush_output()
        size = os.fstat(self._output).st_size
        output = os.pread(self._output, _MOST_OUTPUT, max(0, size - _MOST_OUTPUT))
        if output:
            os.ftruncate(self._output, 0)
        return output


def _keep_within(resources: Resources) -> None:
    os.environ["OMP_NUM_THREADS"] = str(resources.threads)
    threadpool_limits(resources.threads)  # for the libraries that are loaded already
    if not resources.gpus:  # Ray narrows these only for a worker that has some
        os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="")
    elif resources.gpus < 1:
        grow_gpu_memory()


def _nameless_file() -> int:
    with tempfile.TemporaryFile() as file:
        descriptor = os.dup(file.fileno())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return descriptor


def _send_output_to(file: int) -> None:
    """This process's, and its libraries' and children's, even if a trial has closed or redirected it."""
    for name, descriptor in ("stdout", STDOUT), ("stderr", STDERR):
        os.dup2(file, descriptor)
        try:
            getattr(sys, name).write("")
        except ValueError:
            setattr(sys, name, os.fdopen(descriptor, "w", buffering=1, errors="backslashreplace", closefd=False))


def _describe(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    headline = f"{type(error).__name__}: {error}".splitlines()[0]
    own_files = (str(Path(__file__).parent), str(Path(__file__).parents[1] / "objectives"))
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(own_files):
        frames = frames.tb_next
    details = "".join(traceback.format_exception(type(error), error, frames))
    return f"{headline[:500]}\n{details[-20_000:].removeprefix(headline).strip()}".strip()
