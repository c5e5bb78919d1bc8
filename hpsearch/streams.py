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
    _flush()
    originals = {descriptor: os.dup(descriptor) for descriptor in descriptors}
    try:
        with Path(target).open("ab") as file:
            for descriptor in descriptors:
                os.dup2(file.fileno(), descriptor)
        yield
    finally:
        _flush()
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):  # a full or closed stream must not keep descriptors from being restored
            stream.flush()
