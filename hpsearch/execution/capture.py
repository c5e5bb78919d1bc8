"""Collects what a trial prints, for its log."""

import fcntl
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Protocol

from hpsearch.util.streams import STDERR, STDOUT, flush_output

_MOST_BYTES = 2**22  # for one epoch; the end is kept


class Capture(Protocol):
    def attach(self) -> None:
        """Begin to collect, or go on after a trial that may have closed or redirected its streams."""

    def take(self) -> bytes:
        """What was printed since the last call."""


class DescriptorCapture:
    """For a process of the worker's own: takes all its output, with that of compiled code and of child processes."""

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
        output = os.pread(self._file, _MOST_BYTES, max(0, size - _MOST_BYTES))
        if output:
            os.ftruncate(self._file, 0)
        return output


class TeeCapture:
    """For the caller's process: copies what passes through `sys.stdout` and `sys.stderr`, which need not be files.

    The descriptors stay as they are, so a debugger still has its terminal.
    """

    def __init__(self) -> None:
        self._copy: bytearray | None = bytearray()

    def attach(self) -> None:
        for name in "stdin", "stdout", "stderr":  # `exit()` closes stdin
            if (stream := getattr(sys, name)) is not None and getattr(stream, "on_write", None) != self._add:
                setattr(sys, name, _Tee(stream, self._add))

    def take(self) -> bytes:
        flush_output()
        output, self._copy = bytes(self._copy or b""), bytearray()
        return output[-_MOST_BYTES:]

    def close(self) -> None:
        """A library that a trial imported may hold on to a stream, which from now on only passes its output on."""
        self._copy = None

    def _add(self, output: str | bytes) -> None:
        if self._copy is not None:
            self._copy += output.encode(errors="backslashreplace") if isinstance(output, str) else output
            if len(self._copy) > 2 * _MOST_BYTES:
                del self._copy[:-_MOST_BYTES]


class _Tee:
    """Stands in for one of the caller's streams, which a trial can use but cannot close."""

    def __init__(self, stream: Any, on_write: Callable[[Any], None]) -> None:
        self._stream, self.on_write = stream, on_write

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._stream)

    def __next__(self) -> Any:
        return next(self._stream)

    def __enter__(self) -> "_Tee":
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    @property
    def buffer(self) -> "_Tee":
        return _Tee(self._stream.buffer, self.on_write)

    def detach(self) -> "_Tee":
        return self.buffer

    def write(self, output: Any) -> int:
        with suppress(BrokenPipeError):  # a reader that has left, such as `head`, must not fail the trial
            self._stream.write(output)
        self.on_write(output)
        return len(output)

    def writelines(self, lines: Any) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        with suppress(BrokenPipeError):
            self._stream.flush()

    def close(self) -> None:
        pass
