"""Cuts an epoch short on Ctrl-C, SIGTERM or `epoch_timeout`, without getting in a debugger's way."""

import bdb
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Self, TypeVar

from hpsearch.execution.signals import STOP_SIGNALS, handling
from hpsearch.objectives.forks import default_sigterm_in_children

Returned = TypeVar("Returned")

_TIMEOUT_SIGNAL = signal.SIGURG  # SIGALRM is left to the user's code; this one is ignored if it comes too late


class DebuggerQuit(KeyboardInterrupt, bdb.BdbQuit):
    """Ends a search as Ctrl-C does. A debugger that runs the whole script still sees its own exception."""


class _Abort(BaseException):
    """Unlike KeyboardInterrupt, it is not caught by a debugger's prompt or by a library's training loop."""


class Interrupter:
    """A signal raises only inside `call`. Elsewhere the driver may be writing, so it waits for the next `call`."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._stopped = self._overdue = self._active = False
        self._call_frame: FrameType | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        self._active = True
        self._exits.enter_context(handling(self._on_stop, *STOP_SIGNALS))
        self._exits.enter_context(default_sigterm_in_children(self._on_stop))
        if self._timeout:
            self._exits.enter_context(handling(self._on_timeout, _TIMEOUT_SIGNAL))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._active, self._call_frame = False, None
        self._exits.close()
        if error and is_debugger_quit(error):
            raise DebuggerQuit from None

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """Lets `call` run in the block although a signal has come. A new signal still interrupts it."""
        earlier, self._stopped = self._stopped, False
        try:
            yield
        finally:
            self._stopped |= earlier

    def call(self, action: Callable[[], Returned], timed: bool) -> Returned | None:
        """None if it is `timed` and took too long. Off the main thread it cannot be cut short, and runs to its end."""
        self._overdue, result = False, None
        with ExitStack() as stack:
            if timed and self._timeout:
                timer = threading.Timer(self._timeout, self._expire, [threading.get_ident()])
                timer.start()
                stack.callback(timer.join)
                stack.callback(timer.cancel)
            try:
                result = self._interruptible(action)
            except _Abort:
                if not (self._stopped or self._overdue):  # it is for an outer search, whose trial runs this one
                    raise
        if self._stopped:  # also if the trial caught it, as scikit-learn's MLP does: that epoch is incomplete
            raise KeyboardInterrupt
        return None if self._overdue else result

    def _interruptible(self, action: Callable[[], Returned]) -> Returned | None:
        self._call_frame = inspect.currentframe()
        return None if self._stopped or self._overdue else action()

    def _on_stop(self, number: int, frame: FrameType | None) -> None:
        inside = self._frames_inside_call(frame)
        # Ctrl-C at pdb's prompt only clears the line. pdb may also put this handler back after the search.
        if not self._active or (number == signal.SIGINT and any(map(_is_debugger_frame, inside))):
            raise KeyboardInterrupt
        self._stopped = True
        if inside:
            raise KeyboardInterrupt if number == signal.SIGINT else _Abort

    def _expire(self, thread: int) -> None:
        """An epoch that waits in a debugger has not hung."""
        if not any(map(_is_debugger_frame, self._frames_inside_call(sys._current_frames().get(thread)))):
            self._overdue = True
            if thread == threading.main_thread().ident:
                signal.pthread_kill(thread, _TIMEOUT_SIGNAL)

    def _on_timeout(self, number: int, frame: FrameType | None) -> None:
        if self._overdue and self._frames_inside_call(frame):
            raise _Abort

    def _frames_inside_call(self, frame: FrameType | None) -> list[FrameType]:
        """The stack from `frame` up to `call`; empty outside it. A flag would not do: a signal could skip its reset."""
        frames = []
        while frame:
            frames.append(frame)
            if frame is self._call_frame:
                return frames
            frame = frame.f_back
        return []


def is_debugger_quit(error: BaseException) -> bool:
    """Whether the user quit the debugger, even if a library has wrapped that in an error of its own."""
    seen: list[BaseException] = []
    each: BaseException | None = error
    while each and each not in seen:
        if isinstance(each, bdb.BdbQuit):
            return True
        seen.append(each)
        each = each.__cause__ or each.__context__
    return False


def _is_debugger_frame(frame: FrameType) -> bool:
    return frame.f_globals is vars(bdb)
