"""Plays recorded learning curves through a real study, on a simulated clock."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpsearch.space.values import Config
from hpsearch.study.options import whole_number
from hpsearch.study.study import Study

# The metric after each epoch, and each epoch's seconds.
Curves = Callable[[Config], tuple[Sequence[float], Sequence[float]]]


@dataclass(order=True)
class _Epoch:
    ends: float
    worker: int
    trial: int = field(compare=False)
    number: int = field(compare=False)


def replay(curves: Curves, workers: int = 1, **arguments: Any) -> Study:
    """Run `Study(**arguments)` to its end. Proposing, saving and restoring take no simulated time.

    A curve that is shorter than the study's epochs ends its trial early and well; an empty one fails it.
    """
    now = 0.0
    study = Study(**arguments, clock=lambda: now)
    idle = list(range(whole_number(workers, "workers")))[::-1]
    running: list[_Epoch] = []
    recorded: dict[int, tuple[Sequence[float], Sequence[float]]] = {}

    def train(worker: int, trial: int, epoch: int) -> None:
        values, seconds = recorded[trial]
        if epoch <= len(values):
            heapq.heappush(running, _Epoch(now + float(seconds[epoch - 1]), worker, trial, epoch))
        else:
            study.finish(trial)
            idle.append(worker)

    while True:
        # The worker that has just become idle asks first, since it may still hold its trial's state.
        while idle and (job := study.ask(worker=idle[-1], host="replay")):
            if job.trial not in recorded:
                recorded[job.trial] = curves(job.config)
            train(idle.pop(), job.trial, job.epochs.start)
        waiting = len(idle)
        if not running:
            return study
        while len(idle) == waiting:
            epoch = heapq.heappop(running)
            now = epoch.ends
            value, seconds = (float(column[epoch.number - 1]) for column in recorded[epoch.trial])
            more = study.tell(epoch.trial, epoch.number, value, seconds)
            if not math.isnan(value) and epoch.number == len(recorded[epoch.trial][0]):
                study.finish(epoch.trial)
            elif more and study.out_of_time:
                study.release(epoch.trial)
            elif more:
                train(epoch.worker, epoch.trial, epoch.number + 1)
                continue
            idle.append(epoch.worker)
