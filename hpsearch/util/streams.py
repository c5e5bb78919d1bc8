"""Standard output and error at the level of file descriptors, where compiled code writes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

STDOUT, STDERR = 1, 2


@contextmanager
def redirected(target: str | Path, *descriptors: int) -> Iterator[None]:
    """Whatever is written to these descriptors in the block is added to the target file instead."""
    with restoring(*descriptors):
        flush_output()
        with Path(target).open("ab") as file:
            for descriptor in descriptors:
                os.dup2(file.fileno(), descriptor)
        yield


@contextmanager
def restoring(*descriptors: int) -> Iterator[None]:
    """After the block, these descriptors lead where they did before it. One that is closed is left out."""
    originals = {}
    for descriptor in descriptors:
        with suppress(OSError):
            originals[descriptor] = os.dup(descriptor)
    try:
        yield
    finally:
        flush_output()
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):  # it is full, or closed or replaced by the user's code
            stream.flush()
