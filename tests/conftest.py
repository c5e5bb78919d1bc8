import subprocess
import sys
from pathlib import Path

import pytest

from hpsearch.execution.ray.session import ray_session

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Public images and recorded curves that are kept beside the checkout, not in it."""
    if not SHARED.is_dir():
        pytest.skip(f"{SHARED} is absent")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def ray_running(tmp_path_factory):
    """One private Ray for a module's searches, which saves starting it for each."""
    with ray_session(None, tmp_path_factory.mktemp("ray") / "ray.log"):
        yield


@pytest.fixture
def cli(tmp_path):
    """Runs the installed command in the test's folder, and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [Path(sys.executable).with_name("hpsearch"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **{"cwd": tmp_path, "timeout": 600} | options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
