"""Copies what a trial prints into its log, while it still reaches the caller's terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from hpsearch.execution.capture import MAX_OUTPUT_BYTES
from hpsearch.util.streams import flush_output


class TeeCapture:
    """Wraps `sys.stdout` and `sys.stderr`, which need not be files.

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
        return output[-MAX_OUTPUT_BYTES:]

    def close(self) -> None:
        """A library that a trial imported may hold on to a stream, which from now on only passes its output on."""
        self._copy = None

    def _add(self, output: str | bytes) -> None:
        if self._copy is not None:
            self._copy += output.encode(errors="backslashreplace") if isinstance(output, str) else output
            if len(self._copy) > 2 * MAX_OUTPUT_BYTES:
                del self._copy[:-MAX_OUTPUT_BYTES]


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
