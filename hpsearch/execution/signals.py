"""Ctrl-C and SIGTERM during a run."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def interruptions() -> Iterator[tuple[threading.Event, Callable[[], None]]]:
    """A signal only sets a flag, so that it never lands in the middle of a write."""
    interrupted = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in signals}

    def catch() -> None:
        for number in signals:
            signal.signal(number, lambda *_: interrupted.set())

    catch()
    try:
        yield interrupted, catch
    except SystemExit as error:
        if error.code != signal.SIGTERM:  # how Ray answers it while starting
            raise
        raise KeyboardInterrupt from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
