import shutil
import subprocess

import pytest


@pytest.fixture
def in_namespaces(tmp_path):
    """Runs a shell script in the test's folder, as root of new Linux namespaces."""

    def run(kinds, script):
        unshare = ["unshare", "--map-root-user", *kinds]
        if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
            pytest.skip("this system does not allow namespaces")
        command = [*unshare, "bash", "-ec", script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    return run
