"""On a reused worker or in the calling process, each trial starts as a plain script would, and so do its children."""

import importlib
import json
import multiprocessing
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import hpsearch

UNTIDY = """
import argparse, io, logging, multiprocessing, os, signal, sys, tempfile, warnings
import numpy as np

def surroundings():
    os.umask(mask := os.umask(0))
    handlers = logging.root.handlers + logging.getLogger("train").handlers
    return [
        os.getcwd(), os.environ.get("RATE"), "extra" in sys.path, mask, sys.getrecursionlimit(), np.geterr(),
        warnings.filters[0], len(handlers), logging.root.level, signal.getsignal(signal.SIGALRM), signal.alarm(0),
        logging.root.manager.disable,
    ]

FIRST = surroundings()

def run(config):
    assert surroundings() == FIRST
    argparse.ArgumentParser().parse_args()
    print("trial", config["x"])
    multiprocessing.set_start_method("spawn")
    os.environ["RATE"] = "1"
    sys.path.append("extra")
    sys.argv += ["--rate", "1"]
    os.umask(0o123)
    sys.setrecursionlimit(4321)
    np.seterr(all="raise")
    warnings.simplefilter("error")
    logging.basicConfig(level=logging.DEBUG)
    logging.disable()
    logging.getLogger("train").addHandler(logging.NullHandler())
    signal.signal(signal.SIGALRM, print)
    signal.alarm(1000)
    sys.stdout.flush()
    if config["x"] == 0:
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer)
    elif config["x"] == 1:
        sys.stdout.close()
    elif config["x"] == 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
    return 0
"""

CHILDREN = """
import json, multiprocessing, os, sys, time
from concurrent.futures import ProcessPoolExecutor
import hpsearch

class Squares:
    def __call__(self, number):
        return number * number

def double(number):
    return 2 * number

factor = None

def set_factor(number):
    global factor
    factor = number

def scale(number):
    return factor * number

def run(config):
    way = config["way"]
    if way == "pool":
        with multiprocessing.get_context("fork").Pool(2, set_factor, [10]) as pool:
            return sum(pool.map(scale, [1, 2]))
    if way in ("fork", "spawn"):
        with ProcessPoolExecutor(1, multiprocessing.get_context(way)) as pool:
            return pool.submit(double, 3).result() + pool.submit(Squares(), 4).result()
    if way == "terminated":
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[1000], daemon=True)
        child.start()
        child.terminate()
        child.join()
        return child.exitcode
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if way == "exits":
        file = open("left open", "w")
        file.write("written")
        sys.exit(7)
    if way == "raises":
        raise ValueError("in the child")

ways = ["exits", "raises", "returns", "terminated", "fork", "spawn", "pool"]
options = dict(goal="minimize", strategy="grid", epoch_timeout="2m", progress=False, path="study")
if __name__ == "__main__":
    study = hpsearch.search(run, {"way": ways}, workers=int(sys.argv[1]), **options)
    print(json.dumps({trial.config["way"]: trial.cause or trial.value for trial in study.trials}))
"""


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("DATA", "")  # so that it is removed again: what an import sets outlasts a search
    yield
    for name in "untidy", "paths", "quiet":
        sys.modules.pop(name, None)


@pytest.fixture(params=[0, 1])
def workers(request):
    if request.param:
        request.getfixturevalue("ray_running")
    return request.param


def search(objective, **options):
    defaults = {"goal": "minimize", "progress": False, "strategy": "grid", "path": "study"}
    return hpsearch.search(objective, {"x": [0, 1, 2, 3, 4]}, **defaults | options)


def test_a_trial_leaves_no_setting_of_the_process_to_the_next(workers):
    multiprocessing.set_start_method(None, force=True)  # an earlier test may have made this process choose one
    Path("untidy.py").write_text(UNTIDY)
    study = search(lambda config: __import__("untidy").run(config), workers=workers)
    assert [trial.cause for trial in study.trials] == [None] * 5
    for trial in study.trials:
        assert f"trial {trial.config['x']}\n" in Path(f"study/logs/trial-{trial.number}.log").read_text()


def test_what_a_module_sets_on_import_holds_in_every_trial(workers):
    Path("paths.py").write_text("import os, sys\nos.environ['DATA'] = 'photos'\nsys.path.append('library')\n")

    def objective(config):
        import os

        assert "OWN" not in os.environ
        os.environ["OWN"] = "1"
        import paths  # noqa: F401

        return len(os.environ["DATA"]) + sys.path.count("library")

    assert [trial.cause or trial.value for trial in search(objective, workers=workers).trials] == [7] * 5


def test_a_paused_trial_goes_on_in_its_own_folder(workers):
    def objective(config, checkpoint):
        import os

        Path(f"run-{config['x']}").mkdir(exist_ok=True)
        os.chdir(f"run-{config['x']}")
        try:
            for epoch in range(checkpoint.epoch + 1, 10):
                checkpoint.state = epoch
                Path(f"epoch-{epoch}").touch()
                yield config["x"] - epoch
        finally:
            Path("closed").touch()

    study = search(objective, strategy="asha", budget=3, epochs=9, workers=workers)
    assert len(study.job_rows()) > len(study.trials)
    for trial in study.trials:
        names = {file.name for file in Path(f"run-{trial.config['x']}").iterdir()}
        assert names == {"closed", *(f"epoch-{epoch + 1}" for epoch in range(trial.reached))}


def test_children_end_as_a_scripts_do_and_can_be_sent_what_the_script_defines(workers):
    Path("script.py").write_text(CHILDREN)
    done = subprocess.run([sys.executable, "script.py", str(workers)], capture_output=True, text=True, timeout=600)
    ends = {"exits": 7, "raises": 1, "returns": 0, "terminated": -15, "fork": 22, "spawn": 22, "pool": 30}
    assert json.loads(done.stdout or "{}") == ends, done.stderr
    assert Path("left open").read_text() == "written"
    logs = "".join(log.read_text() for log in Path("study/logs").glob("trial-*"))
    assert "ValueError: in the child" in (logs if workers else done.stderr)


@pytest.mark.filterwarnings("ignore:harmless")
def test_an_import_does_not_make_a_trials_own_settings_last(tmp_path, monkeypatch, workers):
    (tmp_path / "quiet.py").write_text("import warnings\nwarnings.filterwarnings('ignore', 'of the library')")
    monkeypatch.syspath_prepend(tmp_path)

    def objective(config):
        warnings.warn("harmless", RuntimeWarning, stacklevel=1)
        warnings.simplefilter("error", RuntimeWarning)
        importlib.import_module("quiet")
        return 0

    study = hpsearch.search(objective, {"x": [1, 2]}, goal="minimize", workers=workers, progress=False)
    assert [trial.state for trial in study.trials] == ["finished"] * 2
