"""What a worker trains on, and what that is good at."""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hpsearch.models.backends import backend
from hpsearch.objectives.protocol import Resources

_OUT_OF_MEMORY = re.compile("resource.?exhausted|out of memory", re.IGNORECASE)  # in any back end's words


@dataclass(frozen=True)
class Device:
    gpu: bool = False
    policy: str = "float32"  # Keras's name for the precision in which the built-in networks train
    bytes: float = 0  # this worker's share of the GPU's memory


def configure(resources: Resources) -> Device:
    """Call before the back end computes anything."""
    if (card := backend.configure(resources)) is None:
        return Device()
    capability, size = card
    # Tensor cores came with compute capability 7 (V100, T4), and learnt bfloat16 with 8.
    policy = "mixed_bfloat16" if capability >= 8 else "mixed_float16" if capability == 7 else "float32"
    return Device(True, policy, size * min(resources.gpus, 1))


@contextmanager
def as_memory_error(advice: str, release: Callable[[], object]) -> Iterator[None]:
    """A back end's own message is pages long, and may begin with a stack trace."""
    try:
        yield
    except Exception as error:
        if not _OUT_OF_MEMORY.search(f"{type(error).__name__} {error}"):
            raise
        release()
        gc.collect()
        raise MemoryError(f"out of memory; {advice}") from error
