"""The one node of a private Ray: `ray start --head`, on loopback and under the reaper."""

import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hpsearch.errors import SearchError
from hpsearch.execution.ray import loopback
from hpsearch.execution.ray.nodes import CLUSTER_FILE
from hpsearch.execution.ray.reaper import reaped
from hpsearch.util.cores import usable_cores

_VARIABLES = {
    "RAY_USAGE_STATS_REPORT_URL": "off",  # with statistics off, a head would still report that
    "RAY_enable_worker_prestart": "0",  # Tune never uses the processes that Ray would start ahead
    "RAY_prestart_worker_first_driver": "0",
}
_OPTIONS = [
    "--no-monitor",  # the autoscaler
    "--include-log-monitor=false",
    "--include-dashboard=false",
    # Any free ports, so that several searches can run at once.
    "--port=0",
    "--dashboard-agent-listen-port=0",
    "--min-worker-port=0",
    "--max-worker-port=0",
]
_HUGE_PAGES = "glibc.malloc.hugetlb=1"  # for malloc, where Linux gives them on request; training steps gain about 7%
_ADDRESS_FILE = "ray_current_cluster"  # `ray start` writes it once the node is up
_SPARE_TOKEN = secrets.token_hex(32)


@dataclass(frozen=True)
class Head:
    reaper: subprocess.Popen[bytes]
    folder: Path
    log: Path

    def wait_for_address(self) -> str:
        while self.reaper.poll() is None:
            with suppress(FileNotFoundError):
                if address := (self.folder / _ADDRESS_FILE).read_text():
                    return address
            time.sleep(0.02)
        last_line = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise cannot_start(last_line)


@contextmanager
def private_head(log: Path) -> Iterator[Head]:
    """Yields at once, while the node is still starting."""
    with ExitStack() as stack:
        # Not TMPDIR, whose path may be too long for the sockets that Ray makes in here.
        parent = os.environ.get("RAY_TMPDIR", "/tmp")
        scratch = tempfile.TemporaryDirectory("", "hps", parent, ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch)).absolute()
        # The dashboard's process starts even when it is switched off, and costs a second, unless its port is taken.
        taken = stack.enter_context(socket.socket())
        taken.bind(("127.0.0.1", 0))
        command = [sys.executable, "-P", loopback.__file__, "start", "--head", "--block", *_OPTIONS]
        command += [f"--temp-dir={folder}", f"--num-cpus={usable_cores()}"]
        command += ["--dashboard-host=127.0.0.1", f"--dashboard-port={taken.getsockname()[1]}"]
        variables = _VARIABLES | _own_home(folder) | {"GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", _HUGE_PAGES)}
        yield Head(stack.enter_context(reaped(command, variables, folder, log)), folder, log)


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


def _own_home(folder: Path) -> dict[str, str]:
    """Unless its home holds a cluster file, Ray's dashboard asks cloud metadata services where it is running."""
    home = folder / "home"
    home.mkdir()
    (home / CLUSTER_FILE).write_text("{}")
    return {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
