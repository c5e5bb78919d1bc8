"""A connection to Ray: to a given cluster, or to a private one that never reaches beyond loopback."""

import logging
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from hpsearch.errors import InputError
from hpsearch.execution.ray import internals
from hpsearch.execution.ray.environment import environment
from hpsearch.execution.ray.head import cannot_start, private_head, token_variables
from hpsearch.util.streams import STDERR, redirected

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` each worker builds an environment
}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: listen on loopback only
    "RAY_AUTH_MODE": "token",  # which keeps out the machine's other users, and is the default only from Ray 2.61
}
_GRPC_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


@contextmanager
def ray_session(address: str | None, log: Path, meanwhile: Callable[[], object] = lambda: None) -> Iterator[bool]:
    """Yields whether Ray is private to this run. One that the program has started already is used as it is.

    `meanwhile` is called while a private Ray starts.
    """
    log.parent.mkdir(exist_ok=True)
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        with _logging_to(log):
            yield False
    elif address:
        _check_reachable(address)
        with _configured(_ALWAYS), _logging_to(log), _connected(address, log, partial(_cannot_join, address)):
            yield False
    else:
        with _configured(_ALWAYS | _PRIVATE | token_variables()), private_head(log) as head, _logging_to(log):
            meanwhile()
            address = head.wait_for_address()
            if not internals.stays_on_loopback():
                raise cannot_start("it would listen beyond loopback, since it was imported before the search")
            with _connected(address, log, cannot_start):
                yield True


@contextmanager
def _configured(variables: dict[str, str]) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(internals.reread_settings)  # for the program's own use of Ray
        stack.enter_context(environment(variables))
        internals.reread_settings()
        internals.reread_authentication()
        yield


@contextmanager
def _connected(address: str, log: Path, refusal: Callable[[str], Exception]) -> Iterator[None]:
    import ray

    try:
        try:
            with redirected(log, STDERR):  # Ray's compiled parts write there
                ray.init(address, log_to_driver=False)
        except (ConnectionError, RuntimeError, ray.exceptions.AuthenticationError) as error:
            raise refusal(" ".join(str(error).partition("\n\n")[0].split())) from None
        yield
    finally:
        with redirected(log, STDERR):
            ray.shutdown()


def _cannot_join(address: str, cause: str) -> InputError:
    return InputError(f"address: cannot join the Ray cluster at {address}: {cause}")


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


@contextmanager
def _logging_to(log: Path) -> Iterator[None]:
    import ray  # which sets up its logger

    handler = _QuietFileHandler(log)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger(ray.__name__)
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [handler], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = before
        with suppress(OSError):
            handler.close()


class _QuietFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported by the study's own writes."""
