"""The machine under test. Each measurement gets a process of its own, so that none inherits compiled code."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

from hpsearch.objectives.protocol import Resources
from hpsearch.util.cores import usable_cores


@dataclass
class Box:
    rehearsal: bool
    seed: int
    steps_per_execution: int
    failed: list[str] = field(default_factory=list)

    def run(self, function, *arguments, gpu=True):
        """`function(self, *arguments)`. Its process has ended by then, and given back the card's memory."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), None if gpu else _hide_gpus) as pool:
            return pool.submit(function, self, *arguments).result()

    def device(self):
        from hpsearch.models.device import Device, configure

        device = configure(self.resources)
        if self.rehearsal:
            return Device(bytes=2**30)
        if not device.gpu:
            raise SystemExit("Keras's back end sees no GPU. Install its CUDA build, or set KERAS_BACKEND to another.")
        return device

    @property
    def resources(self):
        return Resources(usable_cores(), gpus=1)

    def expect(self, claim, holds, measured):
        print(f"{'ok   ' if holds else 'WRONG'} {claim}: {measured}")
        if not holds:
            self.failed.append(claim)


def _hide_gpus():
    os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")
