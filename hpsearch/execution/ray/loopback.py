"""As a script, this is the `ray` command, but it refuses to run a Ray that would listen beyond loopback.

It imports nothing of hpsearch, which a new process may be unable to find.
"""

import sys
from importlib.metadata import entry_points
from ipaddress import ip_address


def stays_on_loopback() -> bool:
    """Ray binds its servers to loopback if that is the node's address, and to every interface otherwise."""
    import ray

    return ip_address(ray.util.get_node_ip_address()).is_loopback


if __name__ == "__main__":
    # No option turns off the Ray Client server, but an installation without grpcio has none.
    sys.modules["grpc"] = None  # type: ignore[assignment]
    if not stays_on_loopback():
        sys.exit("it would listen beyond loopback")
    entry_points(group="console_scripts")["ray"].load()()
