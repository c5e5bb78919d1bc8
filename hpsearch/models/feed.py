"""Brings arrays to the device, several batches at a time."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
from keras import ops, tree

from hpsearch.models.backends import Nest, backend
from hpsearch.models.device import Device
from hpsearch.objectives.timing import stopwatch

RESIDENT_SHARE = 0.25  # of a worker's GPU memory, for each split
# A call takes at most so much data, and so many steps. It cannot be interrupted, so on a CPU it is short.
CALL_BYTES = {"cpu": 2**16, "gpu": 2**27}
CALL_STEPS = 256


class Feed:
    """Equally long arrays. They stay on a GPU if they fit, and are otherwise read as they are needed."""

    def __init__(self, arrays: Nest, device: Device) -> None:
        self._arrays, self.device = arrays, device
        self._count = len(tree.flatten(arrays)[0])
        self._bytes = sum(array.nbytes for array in tree.flatten(arrays))
        self.numeric = all(array.dtype.kind in "biuf" for array in tree.flatten(arrays))
        self._resident: Nest = None
        # By XLA, since TensorFlow has no GPU kernel that gathers bytes.
        self._gather = backend.compiled(
            lambda arrays, rows: tree.map_structure(lambda array: ops.take(array, rows, axis=0), arrays), xla=True
        )

    def __len__(self) -> int:
        return self._count

    def on_host(self, rows: np.ndarray | slice) -> Nest:
        return tree.map_structure(lambda array: _floatx(np.asarray(array[rows])), self._arrays)

    def calls(self, batches: np.ndarray) -> Iterator[tuple[Nest, np.ndarray, int]]:
        """Splits `batches`, [steps, rows], into calls. Gives each one's data, its steps' numbers, and their count.

        The last call is padded to the size of the others, since a new shape would be compiled anew.
        """
        batch_bytes = batches.shape[1] * self._bytes / self._count
        most = np.clip(CALL_BYTES["gpu" if self.device.gpu else "cpu"] // batch_bytes, 1, CALL_STEPS)
        groups = evenly(len(batches), int(most))
        for number, (steps, data) in enumerate(zip(groups, self.batches(batches[groups]), strict=True)):
            yield data, steps, min(len(steps), len(batches) - number * len(steps))

    def batches(self, groups: np.ndarray) -> Iterator[Nest]:
        """The data of each group of rows, on the device."""
        data = self._read(groups)
        for _ in groups:
            with stopwatch.timing("data"):
                tensors = next(data)
            yield tensors

    def _read(self, groups: np.ndarray) -> Iterator[Nest]:
        if self._bytes <= RESIDENT_SHARE * self.device.bytes:
            if self._resident is None:
                self._resident = self._upload(slice(None))
            yield from (self._gather(self._resident, rows.astype(np.int32)) for rows in groups)
        elif not self.device.gpu:
            yield from map(self._upload, groups)
        else:
            with ThreadPoolExecutor(1) as reader:  # the next call's data is read while the GPU works
                coming = reader.submit(self._upload, groups[0])
                for rows in groups[1:]:
                    ready, coming = coming.result(), reader.submit(self._upload, rows)
                    yield ready
                yield coming.result()

    def _upload(self, rows: np.ndarray | slice) -> Nest:
        return tree.map_structure(backend.to_device, self.on_host(rows))


def evenly(count: int, most: int) -> np.ndarray:
    """The numbers below `count` in the fewest equal groups of at most `most`. The last is filled from the start."""
    groups = math.ceil(count / most)
    return np.resize(np.arange(count), (groups, math.ceil(count / groups)))


def _floatx(array: np.ndarray) -> np.ndarray:
    """As `fit` casts them."""
    return array.astype(keras.config.floatx(), copy=False) if array.dtype.kind == "f" else array
