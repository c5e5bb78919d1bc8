"""`workers=0`: what running trials in the calling process gives, and what it must not change."""

import cProfile
import itertools
import os
import pstats
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info

import hpsearch
from hpsearch import InputError, State, Study

SPACE = {"x": {"min": 0.0, "max": 1.0}}
STUDY = "goal: minimize\nstrategy: random\nbudget: 2\nparameters: {x: {min: 0.0, max: 1.0}}\n"
PAUSES = {"strategy": "asha", "budget": 4, "epochs": 9}
calls = []


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def search(objective, parameters=SPACE, **options):
    defaults = {"goal": "minimize", "workers": 0, "progress": False, "strategy": "random", "budget": 2}
    return hpsearch.search(objective, parameters, **defaults | options)


def curves(study):
    return [(trial.config, trial.state, trial.values) for trial in study.trials]


def python(script, *arguments, typed=""):
    Path("script.py").write_text(script)
    command = [sys.executable, "script.py", *arguments]
    return subprocess.run(command, input=typed, capture_output=True, text=True, timeout=300)


def random_walk(config, checkpoint):
    """Depends on its state and on both global generators."""
    checkpoint.state = checkpoint.state or config["x"]
    while True:
        checkpoint.state += random.gauss(0, 0.1) + np.random.normal(0, 0.1)
        yield checkpoint.state


class TestWithoutRay:
    def test_no_way_in_imports_it(self):
        Path("train.py").write_text("def run(config):\n    return config['x']\n")
        Path("study.yaml").write_text("objective: train.py:run\n" + STUDY)
        script = """
import sys, hpsearch
from hpsearch.cli.main import app

hpsearch.search(lambda config: 0, {"x": [1, 2]}, goal="minimize", workers=0, finalists=2, path="python")
for line in "run study.yaml --out s", "resume s --budget 3", "compare study.yaml --strategies random,bayes --seeds 2":
    app([*line.split(), "--workers", "0"], standalone_mode=False)
assert "ray" not in sys.modules
"""
        done = python(script)
        assert done.returncode == 0, done.stderr
        assert len(Study.open("s").trials) == 3
        assert "Search 4 of 4" in done.stdout

    def test_other_numbers_of_workers_are_refused_if_it_is_not_installed(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "ray", None)
        assert len(search(lambda config: 0).trials) == 2
        with pytest.raises(InputError, match=r"Ray is not installed.*0 workers"):
            search(lambda config: 0, workers=1)

    def test_a_cluster_is_refused(self):
        with pytest.raises(InputError, match="use no cluster"):
            search(lambda config: 0, address="auto")


@pytest.mark.usefixtures("ray_running")
class TestSameAsOneWorker:
    @pytest.mark.parametrize("strategy", ["auto", "asha", "bayes"])
    def test_a_seed_gives_the_same_trials_and_finalists(self, strategy):
        def objective(config, checkpoint):  # a worker cannot import this module
            checkpoint.state = checkpoint.state or config["x"]
            while True:
                checkpoint.state += random.gauss(0, 0.1) + np.random.normal(0, 0.1)
                yield checkpoint.state

        options = {"strategy": strategy, "budget": 8, "epochs": 9, "finalists": 2, "seed": 3}
        here, on_ray = search(objective, **options), search(objective, workers=1, **options)
        assert curves(here) == curves(on_ray)
        assert here.outcome["finalists"] == on_ray.outcome["finalists"] != []
        assert here.history.spent == on_ray.history.spent

    def test_a_study_goes_on_with_either(self):
        def objective(config, checkpoint):
            for epoch in itertools.count(checkpoint.epoch + 1):
                checkpoint.state = epoch
                yield config["x"] + 1 / epoch

        for budget, workers in (2, 0), (4, 1), (6, 0):
            study = search(objective, **PAUSES | {"budget": budget}, workers=workers, path="study")
        assert study.history.spent == sum(trial.reached for trial in study.trials) > 4 * 9
        for trial in study.trials:
            assert trial.values == [trial.config["x"] + 1 / (epoch + 1) for epoch in range(trial.reached)]


class TestDebugging:
    SCRIPT = """
import sys, hpsearch

def objective(config):
    answer = 1
    breakpoint()
    return answer

options = dict(goal="minimize", strategy="grid", workers=0, progress=False, path="study", epoch_timeout=1000)
print("values", [trial.value for trial in hpsearch.search(objective, {"x": [7, 8]}, **options).trials])
"""

    @pytest.mark.parametrize("hook", ["", "ray.util.rpdb.set_trace"], ids=["plain", "after ray.init"])
    def test_a_breakpoint_stops_in_each_trial(self, monkeypatch, hook):
        monkeypatch.setenv("PYTHONBREAKPOINT", hook)
        done = python(self.SCRIPT, typed="p config\nanswer = 42\nc\np config\nc\n")
        assert "{'x': 7}" in done.stdout and "{'x': 8}" in done.stdout
        assert "values [42.0, 1.0]" in done.stdout, done.stderr

    def test_quitting_the_debugger_ends_the_search_and_fails_no_trial(self):
        assert python(self.SCRIPT, typed="c\nq\n").returncode != 0
        assert [(trial.value, trial.cause) for trial in Study.open("study").trials] == [(1, None), (None, None)]
        assert "values [1.0, 5.0]" in python(self.SCRIPT, typed="answer = 5\nc\n").stdout

    def test_the_command_stops_at_a_breakpoint_which_is_no_timeout(self, cli):
        Path("train.py").write_text("def run(config):\n    breakpoint()\n    return 1\n")
        Path("study.yaml").write_text("objective: train.py:run\nepoch_timeout: 2s\n" + STUDY)
        typed = "import time; time.sleep(2.5)\nc\nq\n"
        done = cli("run", "study.yaml", "--workers", 0, "--out", "s", input=typed, status=130)
        assert done.stderr.startswith("Interrupted.") and "Traceback" not in done.stderr
        assert [(trial.value, trial.cause) for trial in Study.open("s").trials] == [(1, None), (None, None)]

    def test_a_profiler_sees_the_objective(self):
        def profiled_objective(config):
            return 0

        with cProfile.Profile() as profile:
            search(profiled_objective, budget=3)
        assert pstats.Stats(profile).get_stats_profile().func_profiles["profiled_objective"].ncalls == "3"

    def test_the_objective_is_not_copied_and_prints_to_the_caller_and_its_log(self, capsys):
        lock, seen = threading.Lock(), []

        def objective(config):
            with lock:
                seen.append((os.getpid(), threading.get_ident()))
            print("out", len(seen))
            print("err", len(seen), file=sys.stderr)
            return 0

        search(objective, path="study")
        assert seen == [(os.getpid(), threading.get_ident())] * 2
        assert tuple(capsys.readouterr()) == ("out 1\nout 2\n", "err 1\nerr 2\n")
        assert Path("study/logs/trial-1.log").read_text() == "out 2\nerr 2\n"


class TestInterrupting:
    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
    @pytest.mark.parametrize("where", ["in an epoch", "caught by the trial", "between epochs"])
    def test_a_signal_leaves_a_study_that_resumes_to_the_same_end(self, number, where):
        epochs, open_trainings = itertools.count(1), []

        def objective(config, checkpoint):
            open_trainings.append(config)
            try:
                for value in random_walk(config, checkpoint):
                    if where != "between epochs" and next(epochs) == 12:
                        try:
                            signal.raise_signal(number)
                            time.sleep(100)
                        except BaseException:
                            if where == "in an epoch":
                                raise
                            value = -1000  # half an epoch, which must not be recorded
                    yield value
            finally:
                open_trainings.pop()

        def on_result(*_):
            if where == "between epochs" and next(epochs) == 11:
                signal.raise_signal(number)

        with pytest.raises(KeyboardInterrupt):
            search(objective, path="study", on_result=on_result, **PAUSES)
        assert (Study.open("study").history.spent, open_trainings) == (11, [])
        resumed = search(objective, path="study", harmless_edit=True, **PAUSES)
        assert curves(resumed) == curves(search(random_walk, **PAUSES))

    def test_ctrl_c_ends_the_command_and_the_program_that_it_runs(self, cli):
        Path("job.sh").write_text("if [ ! -e pid ]; then echo $$ > pid; echo waiting; sleep 100; fi; echo 0.5\n")
        Path("study.yaml").write_text("command: [sh, job.sh]\nworkers: 0\n" + STUDY)
        command = [sys.executable, "-u", "-m", "hpsearch", "run", "study.yaml", "--out", "s"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as driver:
            assert "waiting\n" in driver.stdout
            program = psutil.Process(int(Path("pid").read_text()))
            driver.send_signal(signal.SIGINT)
            assert driver.communicate(timeout=300)[1].startswith("Interrupted.")
        assert (driver.returncode, program.is_running()) == (130, False)
        cli("resume", "s")
        assert [trial.value for trial in Study.open("s").trials] == [0.5, 0.5]


class TestTheCallersProcess:
    @staticmethod
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
        streams = sys.stdin, sys.stdout, sys.stderr, os.fstat(1).st_ino
        return Path.cwd(), dict(os.environ), sys.path[:], sys.argv[:], np.geterr(), generators, streams, handlers

    @pytest.mark.parametrize("ending", [None, SystemExit, KeyboardInterrupt])
    def test_it_is_as_it_was_between_epochs_and_afterwards(self, ending, tmp_path):
        def objective(config):
            Path("inner").mkdir(exist_ok=True)
            os.chdir("inner")
            os.environ["RATE"] = "1"
            sys.path.append("extra")
            sys.argv = ["other"]
            np.seterr(all="raise")
            signal.signal(signal.SIGUSR1, print)
            sys.stdout.close()
            with Path(os.devnull).open("w") as sys.stdout:
                os.dup2(sys.stdout.fileno(), 1)
                yield random.random() + np.random.random()
                if ending:
                    raise ending
                yield (Path.cwd(), os.environ["RATE"]) == (tmp_path / "inner", "1")

        search(lambda config: 0, path="imports")
        before, seen = self.state(), []
        options = {"epochs": 2, "path": "study", "gpus_per_trial": 0, "cpus_per_trial": 1}
        options["on_result"] = lambda *_: seen.append(self.state()[:-1])  # the search has its own signal handlers
        if ending is KeyboardInterrupt:
            with pytest.raises(KeyboardInterrupt):
                search(objective, **options)
        else:
            ends = [trial.cause or trial.value for trial in search(objective, **options).trials]
            assert all(end.startswith("SystemExit") if ending else end == 1 for end in ends)
        assert seen and all(each == before[:-1] for each in seen)
        assert self.state() == before and not sys.stdout.closed

    def test_its_draws_do_not_change_a_trials(self):
        drawing = search(random_walk, on_result=lambda *_: random.random() + np.random.random(), **PAUSES)
        assert curves(drawing) == curves(search(random_walk, **PAUSES))

    def test_its_alarm_stays_set_and_a_trials_does_not(self):
        search(lambda config: signal.alarm(1000))
        assert signal.alarm(1000) == 0
        try:
            search(lambda config: 0)
        finally:
            assert signal.alarm(0) > 0

    def test_cores_and_gpus_are_limited_only_if_asked_and_only_meanwhile(self, monkeypatch):
        def threads():
            return [library["num_threads"] for library in threadpool_info()]

        def objective(config):
            seen.append((threads(), os.environ["CUDA_VISIBLE_DEVICES"]))
            return 0

        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
        search(lambda config: 0)  # which may load more libraries
        before, seen = threads(), []
        for options in {"cpus_per_trial": 1, "gpus_per_trial": 0}, {"gpus_per_trial": 0.5}, {}:
            search(objective, budget=1, **options)
        assert seen == [([1] * len(before), ""), (before, "3"), (before, "3,5")]

    def test_a_checkpoint_does_not_replace_the_methods_of_its_classes(self):
        class Model:
            def train(self):
                calls.append(self)

        def objective(config, checkpoint):
            checkpoint.state = checkpoint.state or Model()
            while True:
                checkpoint.state.train()
                yield config["x"]

        method, earlier = Model.train, len(calls)
        study = search(objective, **PAUSES)
        assert len(set(calls[earlier:])) > len(study.trials), "no checkpoint was loaded"
        assert (Model.train, len(calls) - earlier) == (method, study.history.spent)

    def test_searches_can_run_on_threads_and_inside_a_trial(self):
        alone = curves(search(random_walk, **PAUSES))
        with ThreadPoolExecutor(2) as threads:
            assert list(threads.map(lambda _: curves(search(random_walk, **PAUSES)), range(2))) == [alone] * 2
        outer = search(lambda config: curves(search(random_walk, **PAUSES)) == alone)
        assert [trial.cause or trial.value for trial in outer.trials] == [1, 1]


def test_each_way_of_going_wrong_ends_only_its_own_trial():
    def objective(config):
        yield 1.0
        match config["way"]:
            case "raises":
                raise ZeroDivisionError("no luck")
            case "exits":
                sys.exit(3)
            case "hangs":
                time.sleep(100)
            case "diverges":
                yield float("nan")
        yield 0.5

    ways = {"way": ["raises", "exits", "hangs", "diverges", "works"]}
    study = search(objective, ways, strategy="grid", budget=5, epochs=2, epoch_timeout="2s")
    assert {trial.config["way"]: (trial.state, (trial.cause or "").partition("\n")[0]) for trial in study.trials} == {
        "raises": (State.FAILED, "ZeroDivisionError: no luck"),
        "exits": (State.FAILED, "SystemExit: 3"),
        "hangs": (State.FAILED, "TimeoutError: an epoch took more than 2 s"),
        "diverges": (State.DIVERGED, "the value at epoch 2 was not finite"),
        "works": (State.FINISHED, ""),
    }


def test_a_program_that_fails_or_hangs_fails_only_its_trial(cli):
    Path("job.sh").write_text("case $1 in fails) exit 3;; hangs) echo $$ > pid; sleep 100;; esac; echo 0.5\n")
    parameters = "parameters: {way: [fails, hangs, works]}"
    Path("study.yaml").write_text(f"command: [sh, job.sh, '{{way}}']\ngoal: minimize\nstrategy: grid\n{parameters}")
    cli("run", "study.yaml", "--workers", 0, "--epoch-timeout", "2s", "--out", "s")
    ends = {trial.config["way"]: trial.value or trial.cause.partition("\n")[0] for trial in Study.open("s").trials}
    assert ends == {
        "fails": "ChildProcessError: the command ended with status 3",
        "hangs": "TimeoutError: an epoch took more than 2 s",
        "works": 0.5,
    }
    assert not psutil.pid_exists(int(Path("pid").read_text()))
