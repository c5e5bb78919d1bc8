"""Ctrl-C and SIGTERM during a run. Neither may land in the middle of a write to the record."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def interruptions() -> Iterator[tuple[threading.Event, Callable[[], None]]]:
    """For a run on Ray: a signal only sets the event. The function reinstalls the handlers, which Ray replaces."""
    interrupted = threading.Event()
    with ExitStack() as stack:

        def catch() -> None:
            stack.enter_context(handling(lambda *_: interrupted.set(), *STOP_SIGNALS))

        catch()
        try:
            yield interrupted, catch
        except SystemExit as error:
            if error.code != signal.SIGTERM:  # Ray's own handler exits with this code
                raise
            raise KeyboardInterrupt from None


@contextmanager
def handling(handler: Callable[[int, FrameType | None], Any], *signals: int) -> Iterator[None]:
    """Does nothing off the main thread, where Python runs no handlers."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in signals if on_main_thread}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)  # None: compiled code had set it
