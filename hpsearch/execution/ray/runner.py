"""Starts or joins a Ray, and runs a pool's workers on it."""

import importlib
from contextlib import ExitStack

from hpsearch.execution.pool import Pool
from hpsearch.execution.ray.nodes import launchable_nodes, live_nodes
from hpsearch.execution.ray.session import ray_session
from hpsearch.execution.signals import interruptions
from hpsearch.execution.sizing import size_cluster, size_private
from hpsearch.execution.workload import Workload, pack_locally
from hpsearch.study.settings import RunOptions
from hpsearch.util.gpus import has_cuda_libraries, has_gpu


def run_on_ray(pool: Pool, workload: Workload, options: RunOptions, began: float) -> None:
    assert pool.current
    packed = pack_locally(workload)
    with ExitStack() as stack:
        interrupted, catch_signals = stack.enter_context(interruptions())
        log = pool.current.folder / "logs" / "ray.log"
        private = stack.enter_context(ray_session(options.address, log, meanwhile=_import_ahead))
        catch_signals()  # Ray has replaced the handler
        from hpsearch.execution.ray.driver import Driver

        if private:
            sizing = size_private(
                _for_this_machine(options, workload), live_nodes()[0], pool.current.stage.usable_workers
            )
        else:
            sizing = size_cluster(options, live_nodes() + launchable_nodes()[0])
        Driver(pool, workload, packed, sizing, began).run(interrupted)


def _for_this_machine(options: RunOptions, workload: Workload) -> RunOptions:
    """Ray counts the GPUs of every maker, but Keras's back ends are, as a rule, built for CUDA."""
    if options.gpus_per_trial is None and workload.objective.makes_models and not (has_gpu() and has_cuda_libraries()):
        return options.updated(gpus_per_trial=0)
    return options


def _import_ahead() -> None:
    """Tune, and what the first proposal would otherwise keep every worker waiting for."""
    for name in "ray.tune", "scipy.stats":
        importlib.import_module(name)
