"""Kills a search's driver at random moments, resumes it, and checks that it ends as an unbroken one does.

    python tests/soak.py [--rounds 50] [--strategies auto,asha,...] [--workers 0]

`--workers 0` trains in the driver's process, without Ray, which makes a round several times cheaper.
"""

import argparse
import ctypes
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import hpsearch
from hpsearch.strategies import NAMES

PR_SET_CHILD_SUBREAPER = 36
EPOCHS = 9
STUDY = f"""
objective: {Path(__file__).resolve()}:train
metric: {{name: loss, goal: minimize}}
epochs: {EPOCHS}
parameters:
  rate: {{min: 0.01, max: 1.0, log: true}}
  width: {{min: 1, max: 99}}
"""


def train(config, seed, checkpoint):
    """A noisy curve that depends on all its earlier epochs, so that a wrong state shows."""
    loss, noise = checkpoint.state or (1.0, random.Random(seed))
    while True:
        time.sleep(float(os.environ.get("SOAK_PAUSE", 0)))
        loss += config["rate"] * (1 / config["width"] - loss) + noise.gauss(0, 0.01)
        checkpoint.state = loss, noise
        yield {"loss": loss}


def spent(folder):
    return hpsearch.Study.open(folder).history.spent if (folder / "study.db").exists() else 0


@contextmanager
def leaving_no_process(patience=10):
    """Fails if a process that was started in the block, or any descendant of one, outlasts it by `patience` seconds.

    Linux hands this process the orphans meanwhile, so none can hide by changing its name, group or session.
    """
    me, prctl = psutil.Process(), ctypes.CDLL(None).prctl
    earlier = set(me.children(recursive=True))

    def remaining():
        return [process for process in me.children(recursive=True) if process not in earlier]

    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
        deadline = time.monotonic() + patience
        while alive := remaining():
            assert time.monotonic() < deadline, f"processes were left behind: {alive}"
            psutil.wait_procs(alive, timeout=0.1)
    finally:
        for process in remaining():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(remaining(), timeout=patience)
        prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def soak(strategy, rounds, folder, seed=0, workers=1):
    """Returns how many kills landed. One in five comes during start-up, and the rest among the epochs."""
    chance, budget, file = random.Random(seed), max(8, 2 * rounds), folder / "study.yaml"
    picked = [{"rate": chance.uniform(0.01, 1), "width": 5} for _ in range(budget if strategy == "manual" else 0)]
    file.write_text(f"{STUDY}strategy: {strategy}\nbudget: {budget}\ntrials: {picked}\n")
    broken, whole, kills = folder / "broken", folder / "whole", 0

    def go_on(study=broken, **variables):
        arguments = ["resume", study] if (study / "study.db").exists() else ["run", file, "--out", study]
        command = [sys.executable, "-m", "hpsearch", *arguments, "--workers", str(workers)]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables)

    for _ in range(rounds):
        before = spent(broken)
        with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch, leaving_no_process():
            driver = go_on(SOAK_PAUSE="0.01", RAY_TMPDIR=scratch, TMPDIR=scratch)
            if chance.random() < 0.2:
                time.sleep(chance.uniform(0, 4 if workers else 0.5))
            else:
                goal = before + chance.randint(1, budget * EPOCHS // rounds // 2)
                while driver.poll() is None and spent(broken) < goal:
                    time.sleep(0.05)
                time.sleep(chance.uniform(0, 0.02))
            told = spent(broken)
            driver.kill()
            kills += driver.wait() < 0
            assert driver.returncode <= 0, "the search failed"
            assert spent(broken) >= told, "a reported epoch was lost"

    with leaving_no_process():
        assert go_on().wait() == go_on(whole).wait() == 0
    ours, theirs = hpsearch.Study.open(broken), hpsearch.Study.open(whole)
    assert [row[:4] for row in ours.epoch_rows()] == [row[:4] for row in theirs.epoch_rows()], "the epochs differ"
    assert [trial.config for trial in ours.trials] == [trial.config for trial in theirs.trials], "the trials differ"
    assert ours.outcome == theirs.outcome
    assert ours.history.spent <= budget * EPOCHS
    return kills


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--strategies", default=",".join(NAMES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, choices=[0, 1], default=1)
    options = parser.parse_args()
    for number, name in enumerate(options.strategies.split(",")):
        with tempfile.TemporaryDirectory() as place:
            landed = soak(name, options.rounds, Path(place), options.seed + number, options.workers)
        print(f"{name}: {landed} kills; the result equals an unbroken run's", flush=True)
