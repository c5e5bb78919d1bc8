import shutil
import subprocess

import pytest

# An outward address and a default route, as on a real machine, but they lead nowhere.
NETWORK = """
    ip link set lo up; ip link add out type veth peer name nowhere
    ip address add 192.0.2.1/24 dev out; ip link set out up; ip link set nowhere up; ip route add default dev out
"""


@pytest.fixture
def in_namespaces(tmp_path):
    """Runs a shell script in the test's folder, as root of new Linux namespaces."""

    def run(kinds, script):
        unshare = ["unshare", "--map-root-user", *kinds]
        if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
            pytest.skip("this system does not allow namespaces")
        command = [*unshare, "bash", "-ec", NETWORK * ("--net" in kinds) + script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    return run
