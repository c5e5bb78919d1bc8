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
    flush_output()
    originals = {descriptor: os.dup(descriptor) for descriptor in descriptors}
    try:
        with Path(target).open("ab") as file:
            for descriptor in descriptors:
                os.dup2(file.fileno(), descriptor)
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
