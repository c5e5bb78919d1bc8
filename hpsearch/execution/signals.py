"""Ctrl-C and SIGTERM during a run. Neither may land in the middle of a write to the record."""

import bdb
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, Self, TypeVar

from hpsearch.objectives.forks import default_sigterm_in_children

Returned = TypeVar("Returned")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_TIMEOUT_SIGNAL = signal.SIGURG  # SIGALRM is left to the user's code; this one is harmless if it comes too late


@contextmanager
def interruptions() -> Iterator[tuple[threading.Event, Callable[[], None]]]:
    """For a run on Ray: a signal only sets the flag. The function installs the handlers again."""
    interrupted = threading.Event()
    with ExitStack() as stack:

        def catch() -> None:
            stack.enter_context(_handling(lambda *_: interrupted.set(), *_STOP_SIGNALS))

        catch()
        try:
            yield interrupted, catch
        except SystemExit as error:
            if error.code != signal.SIGTERM:  # how Ray answers it while starting
                raise
            raise KeyboardInterrupt from None


class DebuggerQuit(KeyboardInterrupt, bdb.BdbQuit):
    """Ends a search as Ctrl-C does. A debugger that runs the whole script still sees its own exception."""


class _Abort(BaseException):
    """Unlike KeyboardInterrupt, it is not caught by a debugger's prompt or by a library's training loop."""


class Interrupter:
    """For a run in this process: a signal raises inside `call`. Anywhere else it waits for the next `call`."""

    def __init__(self) -> None:
        self._stopped = self._overdue = self._active = False
        self._call_frame: FrameType | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        handler, self._active = self._on_stop, True
        self._exits.enter_context(_handling(handler, *_STOP_SIGNALS))
        self._exits.enter_context(default_sigterm_in_children(handler))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._active, self._call_frame = False, None
        self._exits.close()
        if error and is_debugger_quit(error):
            raise DebuggerQuit from None

    def check(self) -> None:
        if self._stopped:
            raise KeyboardInterrupt

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """In the block, only a new signal counts."""
        earlier, self._stopped = self._stopped, False
        try:
            yield
        finally:
            self._stopped |= earlier

    def call(self, action: Callable[[], Returned], timeout: float | None = None) -> Returned | None:
        """None if it took longer than `timeout`. Only on the main thread is it cut short then."""
        self._overdue, result = False, None
        with ExitStack() as stack:
            if timeout:
                stack.enter_context(_handling(self._on_timeout, _TIMEOUT_SIGNAL))
                timer = threading.Timer(timeout, self._expire, [threading.get_ident()])
                timer.start()
                stack.callback(timer.join)
                stack.callback(timer.cancel)
            try:
                result = self._interruptible(action)
            except _Abort:
                if not (self._stopped or self._overdue):  # it is meant for a search around this one
                    raise
        self.check()  # code that caught the interruption, as scikit-learn's MLP does, gave only part of an epoch
        return None if self._overdue else result

    def _interruptible(self, action: Callable[[], Returned]) -> Returned | None:
        self._call_frame = inspect.currentframe()
        return None if self._stopped or self._overdue else action()

    def _on_stop(self, number: int, frame: FrameType | None) -> None:
        inside = self._frames_inside_call(frame)
        # Ctrl-C at pdb's prompt only clears the line. pdb may also put this handler back after the search.
        if not self._active or (number == signal.SIGINT and any(map(_is_debuggers, inside))):
            raise KeyboardInterrupt
        self._stopped = True
        if inside:
            raise KeyboardInterrupt if number == signal.SIGINT else _Abort

    def _expire(self, thread: int) -> None:
        """An epoch that waits in a debugger has not hung."""
        if not any(map(_is_debuggers, self._frames_inside_call(sys._current_frames().get(thread)))):
            self._overdue = True
            if thread == threading.main_thread().ident:
                signal.pthread_kill(thread, _TIMEOUT_SIGNAL)

    def _on_timeout(self, number: int, frame: FrameType | None) -> None:
        if self._overdue and self._frames_inside_call(frame):
            raise _Abort

    def _frames_inside_call(self, frame: FrameType | None) -> list[FrameType]:
        """Empty outside it. A flag could be left set by the very exception that a signal raises; the stack cannot."""
        frames = []
        while frame:
            frames.append(frame)
            if frame is self._call_frame:
                return frames
            frame = frame.f_back
        return []


def is_debugger_quit(error: BaseException) -> bool:
    """Also if a library has raised an error of its own from it."""
    seen: list[BaseException] = []
    each: BaseException | None = error
    while each and each not in seen:
        if isinstance(each, bdb.BdbQuit):
            return True
        seen.append(each)
        each = each.__cause__ or each.__context__
    return False


def _is_debuggers(frame: FrameType) -> bool:
    return frame.f_globals is vars(bdb)


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], Any], *signals: int) -> Iterator[None]:
    """Does nothing off the main thread, where Python runs no handlers."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in signals if on_main_thread}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)  # None: compiled code had set it
