"""Runs a command, and kills it with all its descendants when the driver ends, however that happens.

Ray's agents, and workers that are still starting, would outlive the driver by up to a minute. Each worker leads its own
process group, so the reaper leads a session, which holds them all. It runs this file as a script, with the standard
library alone.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_POLL_SECONDS = 0.5


@contextmanager
def reaped(
    command: list[str], variables: dict[str, str], folder: Path, output: IO[bytes]
) -> Iterator[subprocess.Popen[bytes]]:
    """Yields the reaper. It also removes `folder`, and it ends early if the command does."""
    reaper = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, str(os.getpid()), folder, *command],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )
    try:
        yield reaper
    finally:
        reaper.communicate(b"\n")  # closing is not enough while a fork of this process holds the pipe


def _run(command: list[str], driver: int) -> None:
    """Returns when the command or the driver has ended, or the driver writes to our input."""
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    while child.poll() is None and os.getppid() == driver:
        if select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
            break
    child.kill()
    child.wait()


def _all_processes() -> list[int]:
    if sys.platform == "linux":
        return [int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()]
    return list(map(int, subprocess.check_output(["ps", "-A", "-o", "pid="]).split()))


def _others_in_session() -> set[int]:
    me, members = os.getpid(), set()
    for process in _all_processes():
        with suppress(OSError):
            if process != me and os.getsid(process) == me:
                members.add(process)
    return members


def _kill_session() -> None:
    killed: set[int] = set()
    while found := _others_in_session() - killed:  # one may have forked since the last look
        for process in found:
            with suppress(OSError):
                os.kill(process, signal.SIGKILL)
        killed |= found


if __name__ == "__main__":
    try:
        _run(sys.argv[3:], int(sys.argv[1]))
    finally:
        _kill_session()
        shutil.rmtree(sys.argv[2], ignore_errors=True)
