"""A process that outlives the driver just long enough to end the private Ray and remove its folder. Linux only.

Ray ties only its top processes to the driver. Its agents, and workers that are still starting, wait up to a minute for
their dead peers. Each worker leads a process group, so it takes a session to hold them all.

The reaper runs this file as a script, with the standard library alone.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_ID_BYTES = 4  # the reaper reads the ids of sessions, up to a zero or the end of its input


@contextmanager
def reaped(folder: str) -> Iterator[Callable[..., subprocess.Popen[bytes]]]:
    """Yields a `Popen` whose processes end, with their descendants, when the block is left or this process dies."""
    script = [sys.executable, "-I", "-S", __file__, folder, str(os.getpid())]
    reaper = subprocess.Popen(script, stdin=subprocess.PIPE, start_new_session=True)
    assert reaper.stdin
    pipe = reaper.stdin.fileno()

    def start(command: list[str], preexec_fn: Callable[[], None], **options: Any) -> subprocess.Popen[bytes]:
        def enlist() -> None:
            # The child holds the pipe open until it has written, so the driver's death cannot come in between.
            os.write(pipe, os.getpid().to_bytes(_ID_BYTES))
            preexec_fn()

        return subprocess.Popen(command, preexec_fn=enlist, start_new_session=True, **options)

    try:
        yield start
    finally:
        reaper.communicate(bytes(_ID_BYTES))  # closing is not enough while a fork of this process holds the pipe


def _await_end(driver: int) -> set[int]:
    sessions: set[int] = set()
    while True:
        if not select.select([sys.stdin], [], [], 1)[0]:
            sessions = set(_members(sessions).values())  # an empty session's id may pass to a stranger
            if os.getppid() != driver:  # a fork of it may still hold the pipe open
                return sessions
        elif session := int.from_bytes(os.read(sys.stdin.fileno(), _ID_BYTES)):
            sessions.add(session)
        else:
            return sessions


def _members(sessions: set[int]) -> dict[int, int]:
    """The processes in these sessions, each with its session."""
    members = {}
    for process in (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()):
        with suppress(OSError):
            if (session := os.getsid(process)) in sessions:
                members[process] = session
    return members


def _kill(sessions: set[int]) -> None:
    killed: set[int] = set()
    while found := _members(sessions).keys() - killed:  # one may have forked since the last look
        for process in found:
            with suppress(OSError):
                os.kill(process, signal.SIGKILL)
        killed |= found


if __name__ == "__main__":
    _kill(_await_end(int(sys.argv[2])))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
