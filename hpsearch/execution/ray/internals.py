"""All that hpsearch needs of Ray and no public API gives, each with its reason.

None of it is trusted to keep Ray on loopback: the head and the driver each ask `stays_on_loopback` before they listen.

As a script, this is the `ray` command of a private head. So it imports nothing of hpsearch, which a new process may be
unable to find.
"""

import importlib
import site
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

CLUSTER_FILE = "ray_bootstrap_config.yaml"  # `ray up` leaves it in the head's home
_ADDRESS_FILE = "ray_current_cluster"


def stays_on_loopback() -> bool:
    """Ray binds its servers to loopback if that is the node's address, and to every interface otherwise."""
    import ray

    return ip_address(ray.util.get_node_ip_address()).is_loopback


def reread_settings() -> None:
    """Ray reads some variables only as it is imported, which the user's program may have done before the search."""
    if constants := sys.modules.get("ray._private.ray_constants"):
        importlib.reload(constants)


def reread_authentication() -> None:
    """Ray also reads its token once. Call this only while not connected: a thread without one aborts the process."""
    if compiled := sys.modules.get("ray._raylet"):
        with suppress(AttributeError, TypeError):  # then a head that wants another token refuses the driver
            compiled.Config.initialize("")
            compiled.AuthenticationTokenLoader.instance().reset_cache()


def head_address(folder: Path) -> str:
    """Empty until the node is up. With `--port=0`, only this file in its `--temp-dir` tells the port."""
    with suppress(FileNotFoundError):
        return (folder / _ADDRESS_FILE).read_text()
    return ""


def quiet_home(folder: Path) -> dict[str, str]:
    """Variables for the head. Unless its home holds a cluster file, Ray asks cloud metadata services where it runs."""
    home = folder / "home"
    home.mkdir()
    (home / CLUSTER_FILE).write_text("{}")
    return {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}


@contextmanager
def without_services() -> Iterator[list[str]]:
    """Yields options of `ray start` that leave out the autoscaler and the dashboard, which would slow the start.

    The first has only a hidden option. The second starts even when it is switched off, unless its port is taken.
    """
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        yield ["--no-monitor", "--dashboard-host=127.0.0.1", f"--dashboard-port={taken.getsockname()[1]}"]


if __name__ == "__main__":
    from importlib.metadata import entry_points

    # No option turns off the Ray Client server, but an installation without grpcio has none.
    sys.modules["grpc"] = None  # type: ignore[assignment]
    if not stays_on_loopback():
        sys.exit("it would listen beyond loopback")
    entry_points(group="console_scripts")["ray"].load()()
