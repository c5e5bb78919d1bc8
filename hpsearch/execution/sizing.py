"""How many workers to ask Ray for, and what each of them gets."""

import math
import re
from dataclasses import dataclass

from hpsearch.errors import InputError
from hpsearch.study.settings import RunOptions

Node = dict[str, float]  # Ray's resources

_APPLE_GPU = re.compile(r"accelerator_type:M\d(-(Pro|Max|Ultra))?")


@dataclass(frozen=True)
class Sizing:
    workers: float  # at most; a cluster may grow without limit
    request: Node  # for each
    threads: int


def size_private(options: RunOptions, machine: Node, usable: float) -> Sizing:
    """Use the whole machine: with fewer workers than cores, each gets more threads."""
    cores, gpus = machine["CPU"], _gpus_each(options, [machine])
    if gpus and options.workers and options.gpus_per_trial is None:  # share them out
        gpus = math.floor(1e4 / math.ceil(options.workers / machine["GPU"])) / 1e4
    _check_fits({"CPU": options.cpus_per_trial or 1, "GPU": gpus}, [machine], "this machine")
    by_gpus = _workers_on_gpus(machine["GPU"], gpus) if gpus else math.inf
    if options.workers and options.workers > by_gpus:
        raise InputError(f"workers: the GPUs hold {by_gpus} at {gpus:g} each; lower gpus_per_trial to run more")
    by_cores = math.inf if gpus and not options.cpus_per_trial else cores // (options.cpus_per_trial or 1)
    workers = min(options.workers or min(by_cores, by_gpus), usable)
    # More workers than cores may be asked for, as for objectives that mostly wait.
    share = min(1.0, math.floor(cores / workers * 1e4) / 1e4)
    return Sizing(workers, {"CPU": share, "GPU": gpus}, options.cpus_per_trial or max(1, int(cores // workers)))


def size_cluster(options: RunOptions, nodes: list[Node]) -> Sizing:
    """`nodes` are those that are up and those that the autoscaler could start."""
    gpus, cpus = _gpus_each(options, nodes), options.cpus_per_trial or 1
    return Sizing(options.workers or math.inf, {"CPU": cpus, "GPU": gpus}, cpus)


def check_cluster(request: Node, live: list[Node], declared: list[Node], undeclared: int) -> None:
    """Refuse a request that no node can ever meet, once that is known. A head alone says nothing of later nodes."""
    if len(live) > undeclared and any(node.get("CPU") for node in live + declared):
        _check_fits(request, live + declared, "any node of the cluster")


def _gpus_each(options: RunOptions, nodes: list[Node]) -> float:
    if options.gpus_per_trial is not None:
        return options.gpus_per_trial
    # Few libraries can use Apple's, and those that can all share it, whatever Ray hands out.
    return 1 if any(node.get("GPU") and not any(map(_APPLE_GPU.fullmatch, node)) for node in nodes) else 0


def _workers_on_gpus(cards: float, each: float) -> float:
    """How many workers these GPUs hold. A fraction cannot span two of them."""
    return cards * math.floor(1 / each + 1e-9) if each < 1 else cards // each


def _check_fits(request: Node, nodes: list[Node], where: str) -> None:
    cpus, gpus = request["CPU"], request["GPU"]
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        offers = sorted({f"{node.get('CPU', 0):g} CPUs and {node.get('GPU', 0):g} GPUs" for node in nodes})
        raise InputError(f"a trial of {cpus:g} CPUs and {gpus:g} GPUs does not fit {where} ({'; '.join(offers)})")
