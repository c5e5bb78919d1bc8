import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.fixture
def experiment(monkeypatch):
    """Imports a script under experiments/, with its siblings in reach."""

    def load(script):
        path = EXPERIMENTS / script
        monkeypatch.syspath_prepend(path.parent)
        return importlib.import_module(path.stem)

    return load


@pytest.fixture
def run_script():
    """Runs a script under experiments/, checks its exit status, and gives what it printed."""

    def run(script, *arguments, status=0):
        command = [sys.executable, EXPERIMENTS / script, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def slopes():
    """A function's gradient, by central differences."""
    return lambda function, at: [(function(at + step) - function(at - step)) / 2e-6 for step in 1e-6 * np.eye(len(at))]
