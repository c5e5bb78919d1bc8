"""Times `hpsearch report` and `hpsearch compare --replay` on made-up studies.

python experiments/report_speed.py [report|replay] [REPEATS]
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hpsearch

EPOCHS = 100
GRID = {
    "batch_size": [128, 256],
    "filters": [32, 64],
    "kernel": [3, 5],
    "dropout": [0.3, 0.5],
    "learning_rate": [0.01, 0.05],
    "activation": ["relu", "elu", "selu"],
    "optimizer": ["sgd", "adam", "rmsprop"],
}
SPACE = GRID | {
    "learning_rate": {"min": 1e-4, "max": 0.1, "log": True},
    "dropout": {"min": 0.0, "max": 0.5},
    "momentum": {"min": 0.5, "max": 0.99, "when": {"optimizer": "sgd"}},
}


def make_study(folder, parameters, strategy, trials):
    with hpsearch.Study(parameters, strategy, trials, EPOCHS, "maximize", path=folder, metric="val_accuracy") as study:
        while job := study.ask():
            config, noise = job.config, np.random.default_rng(job.seed).normal(0, 0.005, EPOCHS)
            miss = math.log10(config["learning_rate"]) - (-1.5 if config["optimizer"] == "sgd" else -3)
            peak = 0.9 - 0.1 * miss**2 - 2 / config["filters"] - 0.2 * (config["dropout"] - 0.3) ** 2
            for epoch in job.epochs:
                score = peak * (1 - math.exp(-epoch / 15)) + noise[epoch - 1]
                metrics = {"val_accuracy": score, "accuracy": score + 0.03, "val_loss": 1 - score, "loss": 0.9 - score}
                study.tell(job.trial, epoch, metrics | {"weights": config["filters"] ** 2}, seconds=config["kernel"])


def timed(repeats, *arguments):
    seconds, before = [], sum(os.times()[2:4])
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "hpsearch", *map(str, arguments)], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    cpu = (sum(os.times()[2:4]) - before) / repeats
    spread = f"from {min(seconds):.2f} to {max(seconds):.2f}, n={repeats}"
    return f"median {statistics.median(seconds):.2f} s, {spread}; mean CPU time {cpu:.2f} s"


def main(what="report", repeats="3"):
    # In memory where possible, since a study waits for the disk at every epoch.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as scratch:
        if what == "replay":
            make_study(folder := Path(scratch, "grid"), GRID, "grid", 288)
            strategies = ["--strategies", "grid,random,bayes,asha,auto,random", "--out", Path(scratch, "out")]
            print(f"6 strategies, 50 seeds: {timed(int(repeats), 'compare', '--replay', folder, *strategies)}")
            return
        for trials in (20, 410, 10_000):
            make_study(folder := Path(scratch, str(trials)), SPACE, "random", trials)
            took = timed(int(repeats), "report", folder)
            print(f"{trials:,} trials: {took}; {(folder / 'report.html').stat().st_size / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
