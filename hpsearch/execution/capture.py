"""Collects what a trial prints, for its log."""

import fcntl
import os
import sys
import tempfile
from typing import Protocol

from hpsearch.util.streams import STDERR, STDOUT, flush_output

MAX_OUTPUT_BYTES = 2**22  # for one epoch; the end is kept


class Capture(Protocol):
    def attach(self) -> None:
        """Begin to collect, or go on after a trial that may have closed or redirected its streams."""

    def take(self) -> bytes:
        """What was printed since the last call."""


class DescriptorCapture:
    """For a worker process: takes all its output, including that of compiled code and child processes."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            self._file = os.dup(file.fileno())
        fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)

    def attach(self) -> None:
        for name, descriptor in ("stdout", STDOUT), ("stderr", STDERR):
            os.dup2(self._file, descriptor)
            try:
                getattr(sys, name).write("")
            except ValueError:  # it was closed
                setattr(sys, name, os.fdopen(descriptor, "w", buffering=1, errors="backslashreplace", closefd=False))

    def take(self) -> bytes:
        flush_output()
        size = os.fstat(self._file).st_size
        output = os.pread(self._file, MAX_OUTPUT_BYTES, max(0, size - MAX_OUTPUT_BYTES))
        if output:
            os.ftruncate(self._file, 0)
        return output
