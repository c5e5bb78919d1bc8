"""A connection to Ray: to a given cluster, or to a private one that never reaches beyond loopback."""

import logging
import os
import shutil
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hpsearch.errors import InputError
from hpsearch.execution.ray.nodes import CLUSTER_FILE
from hpsearch.execution.ray.reaper import reaped
from hpsearch.util.cores import usable_cores
from hpsearch.util.streams import STDERR, redirected

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` each worker builds an environment
}
_GRPC_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_TOKEN = ".ray/auth_token"
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: listen on loopback only
    "RAY_enable_worker_prestart": "0",  # Tune never uses the processes that Ray would start ahead
    "RAY_prestart_worker_first_driver": "0",
}
_HUGE_PAGES = "glibc.malloc.hugetlb=1"  # for malloc, where Linux gives them on request; training steps gain about 7%
# The autoscaler, the relay of output and the dashboard, which `ray.init` cannot switch off: each imports Ray anew.
_UNUSED_SERVICES = ("start_monitor", "start_log_monitor", "start_api_server")


@contextmanager
def ray_session(address: str | None, log: Path) -> Iterator[bool]:
    """Yields whether Ray is private to this run. One that the program has started already is used as it is."""
    import ray
    from ray._private import ray_constants

    with ExitStack() as stack:
        log.parent.mkdir(exist_ok=True)
        stack.enter_context(_logging_to(log))
        if ray.is_initialized():
            yield False
            return
        # Ray reads these two when it is imported, which the user's program may have done long ago.
        stack.enter_context(patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        stack.enter_context(environment(_ALWAYS))
        settings: dict[str, Any]
        if address:
            _check_reachable(address)
            settings, variables = {"address": address}, {}
        else:
            scratch = stack.enter_context(_private_setup())
            with redirected(log, STDERR):
                variables = {"PYTHONUSERBASE": site.getuserbase(), "HOME": _quiet_home(Path(scratch))}
            settings = {"address": "local", "_temp_dir": scratch, "num_cpus": usable_cores()}
        stack.callback(_shut_down, log)
        with environment(variables), redirected(log, STDERR):  # Ray's compiled parts write there
            try:
                ray.init(**settings, include_dashboard=False, log_to_driver=False)
            except (ConnectionError, RuntimeError, ray.exceptions.AuthenticationError) as error:
                if not address:
                    raise
                cause = " ".join(str(error).partition("\n\n")[0].split())
                raise InputError(f"address: cannot join the Ray cluster at {address}: {cause}") from None
        yield not address


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _private_setup() -> Iterator[str]:
    """Yields the folder for a Ray that stays on loopback, starts only what a search uses, and ends with the driver."""
    from ray._private import node, ray_constants, services

    with ExitStack() as stack:
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(environment(_PRIVATE))
        stack.enter_context(environment({"GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", _HUGE_PAGES)}))
        for start in _UNUSED_SERVICES:
            stack.enter_context(patch.object(node.Node, start))
        # Not TMPDIR, whose path may be too long for the sockets that Ray makes in here.
        parent = os.environ.get("RAY_TMPDIR", "/tmp")
        scratch = stack.enter_context(tempfile.TemporaryDirectory("", "hps", parent, ignore_cleanup_errors=True))
        if sys.platform == "linux":  # elsewhere Ray starts a reaper of its own
            stack.enter_context(patch.object(services, "ConsolePopen", stack.enter_context(reaped(scratch))))
        yield scratch


def _quiet_home(scratch: Path) -> str:
    """Unless its home holds a cluster file, Ray asks cloud providers' metadata services where it is running."""
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

    home = scratch / "home"
    (home / ".ray").mkdir(parents=True)
    (home / CLUSTER_FILE).write_text("{}")
    # A process reads its access token once, so it must outlast this folder, if there is a real home to keep it in.
    with suppress(RuntimeError, OSError):
        ensure_token_if_auth_enabled()
        shutil.copy(Path.home() / _TOKEN, home / _TOKEN)
    return str(home)


def _check_reachable(address: str) -> None:
    """Ray itself would try again for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise InputError(f"address: expected `auto` or host:port, not {address!r}")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=5) as connection:
            connection.sendall(_GRPC_GREETING)
            with suppress(ConnectionResetError):  # as a cluster that wants TLS may
                if connection.recv(1) >= b" ":  # Ray's answer is not text
                    raise ConnectionError("that port is another service's; the head's is usually 6379")
    except OSError as error:
        raise InputError(f"address: no Ray cluster answers at {address}: {error.strerror or error}") from None


def _shut_down(log: Path) -> None:
    import ray

    with redirected(log, STDERR):
        ray.shutdown()


@contextmanager
def _logging_to(log: Path) -> Iterator[None]:
    handler = logging.FileHandler(log)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("ray")
    with (
        patch.object(logger, "handlers", [handler]),
        patch.object(logger, "propagate", False),
        patch.object(logging, "raiseExceptions", False),  # a full disk is reported where it matters
    ):
        try:
            yield
        finally:
            with suppress(OSError):
                handler.close()
