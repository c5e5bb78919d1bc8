"""The one node of a private Ray: `ray start --head`, on loopback and under the reaper."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hpsearch.errors import SearchError
from hpsearch.execution.ray import internals
from hpsearch.execution.ray.reaper import reaped
from hpsearch.util.cores import usable_cores

_VARIABLES = {
    "RAY_USAGE_STATS_REPORT_URL": "off",  # with statistics off, a head would still report that
    "RAY_enable_worker_prestart": "0",  # Tune never uses the processes that Ray would start ahead
    "RAY_prestart_worker_first_driver": "0",
}
_OPTIONS = [
    "--include-log-monitor=false",
    "--include-dashboard=false",
    # Any free ports, so that several searches can run at once.
    "--port=0",
    "--dashboard-agent-listen-port=0",
    "--min-worker-port=0",
    "--max-worker-port=0",
]
_HUGE_PAGES = "glibc.malloc.hugetlb=1"  # for malloc, where Linux gives them on request; training steps gain about 7%
_START_SECONDS = 120
_SPARE_TOKEN = secrets.token_hex(32)


@dataclass(frozen=True)
class Head:
    reaper: subprocess.Popen[bytes]
    folder: Path
    output: IO[bytes]

    def wait_for_address(self) -> str:
        deadline = time.monotonic() + _START_SECONDS
        while self.reaper.poll() is None:
            if address := internals.head_address(self.folder):
                return address
            if time.monotonic() > deadline:
                raise cannot_start(f"it gave no address within {_START_SECONDS} s")
            time.sleep(0.02)
        raise cannot_start(self.printed().strip().rpartition("\n")[2] or "it ended without a message")

    def printed(self) -> str:
        self.output.seek(0)
        return self.output.read().decode(errors="replace")


@contextmanager
def private_head(log: Path) -> Iterator[Head]:
    """Yields at once, while the node is still starting.

    What it prints goes to `log` only if it fails. A good start prints a false error, and the advice to run `ray stop`.
    """
    with ExitStack() as stack:
        # Not TMPDIR, whose path may be too long for the sockets that Ray makes in here.
        parent = os.environ.get("RAY_TMPDIR", "/tmp")
        scratch = tempfile.TemporaryDirectory("", "hps", parent, ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch)).absolute()
        output = stack.enter_context(tempfile.TemporaryFile("a+b", dir=folder))
        command = [sys.executable, "-P", internals.__file__, "start", "--head", "--block", *_OPTIONS]
        command += [f"--temp-dir={folder}", f"--num-cpus={usable_cores()}"]
        command += stack.enter_context(internals.without_services())
        variables = _VARIABLES | internals.quiet_home(folder)
        variables["GLIBC_TUNABLES"] = os.environ.get("GLIBC_TUNABLES", _HUGE_PAGES)
        head = Head(stack.enter_context(reaped(command, variables, folder, output)), folder, output)
        try:
            yield head
        finally:
            if not internals.head_address(folder):  # it never came up, or it has ended and its folder is gone
                with suppress(OSError), log.open("a") as file:
                    file.write(head.printed())


def token_variables() -> dict[str, str]:
    """Tell the driver and the head of one access token: the user's, made if need be where `ray.init` would make it."""
    if "RAY_AUTH_TOKEN" in os.environ or "RAY_AUTH_TOKEN_PATH" in os.environ:
        return {}
    with suppress(OSError, RuntimeError):  # there is no home to write to
        file = Path.home() / ".ray" / "auth_token"
        if not file.exists():
            _write_token(file)
        if file.read_bytes().strip():
            return {"RAY_AUTH_TOKEN_PATH": str(file)}
    return {"RAY_AUTH_TOKEN": _SPARE_TOKEN}


def cannot_start(cause: str) -> SearchError:
    return SearchError(f"Ray cannot start on this machine: {cause}. `--workers 0` runs without it")


def _write_token(file: Path) -> None:
    """Of two searches that start at once, the first one's stays."""
    file.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
        print(secrets.token_hex(32), end="", file=draft, flush=True)
        os.link(draft.name, file)
