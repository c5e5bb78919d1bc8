"""Times every interface on a small and a large input, and prints the table in docs/speed.md.

python experiments/speed/interfaces.py [--model DIR]    # DIR: a finished image study, for `predict`
"""

import argparse
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import hpsearch
from hpsearch.execution.ray.session import ray_session

SIZES, STORED_SIZES = (100, 10_000), (410, 10_000)
EPOCHS = 100
PEER_SECONDS = 45  # a peer that needs longer is stopped, and its rate so far is given
SPACE = {
    "filters": [32, 64],
    "kernel": [3, 5],
    "activation": ["relu", "elu", "selu"],
    "optimizer": ["sgd", "adam", "rmsprop"],
    "learning_rate": {"min": 1e-4, "max": 0.1, "log": True},
    "dropout": {"min": 0.0, "max": 0.5},
    "momentum": {"min": 0.5, "max": 0.99, "when": {"optimizer": "sgd"}},
}


def with_hpsearch(trials, folder):
    space = {"x": {"min": 0.0, "max": 1.0}}
    return len(
        hpsearch.search(lambda config: 0, space, goal="minimize", strategy="random", budget=trials, path=folder).trials
    )


def with_ray_tune(trials, folder):
    from ray import tune

    with ray_session(None, folder / "ray.log"):
        results = tune.Tuner(
            lambda config: {"value": 0},
            param_space={"x": tune.uniform(0, 1)},
            tune_config=tune.TuneConfig(num_samples=trials, reuse_actors=True, time_budget_s=PEER_SECONDS),
            run_config=tune.RunConfig(storage_path=str(folder), verbose=0),
        ).fit()
        return sum("value" in (result.metrics or {}) for result in results)


def with_optuna(trials, folder):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(storage=f"sqlite:///{folder}/optuna.db", sampler=optuna.samplers.RandomSampler())
    study.optimize(lambda trial: 0 * trial.suggest_float("x", 0, 1), trials, timeout=PEER_SECONDS)
    return len(study.trials)


def with_ask_and_tell(trials, folder):
    study = hpsearch.Study({"x": {"min": 0.0, "max": 1.0}}, "random", trials, goal="minimize", path=folder)
    while job := study.ask():
        study.tell(job.trial, 1, 0)
    return len(study.trials)


EMPTY_SEARCHES = {
    "`hpsearch.search`, with Ray's start and the report": with_hpsearch,
    "Ray Tune, with reused actors": with_ray_tune,
    "`Study.ask` and `tell`, on disk": with_ask_and_tell,
    "Optuna, on SQLite, in one process": with_optuna,
}


def study_in(folder, trials):
    return hpsearch.Study(SPACE, "random", trials, EPOCHS, "maximize", path=folder, metric="val_accuracy")


def train(study):
    while job := study.ask():
        config, noise = job.config, np.random.default_rng(job.seed).normal(0, 0.005, EPOCHS)
        miss = math.log10(config["learning_rate"]) - (-1.5 if config["optimizer"] == "sgd" else -3)
        peak = 0.9 - 0.1 * miss**2 - 2 / config["filters"] - 0.2 * (config["dropout"] - 0.3) ** 2
        for epoch in job.epochs:
            score = peak * (1 - math.exp(-epoch / 15)) + noise[epoch - 1]
            metrics = {"val_accuracy": score, "accuracy": score + 0.03, "val_loss": 1 - score, "loss": 0.9 - score}
            study.tell(job.trial, epoch, metrics, seconds=config["kernel"])


def seconds(action, *arguments, repeats=3):
    taken = []
    for _ in range(repeats):
        start = time.perf_counter()
        action(*arguments)
        taken.append(time.perf_counter() - start)
    return statistics.median(taken)


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def command(*arguments, repeats=3):
    return f"{seconds(python, '-m', 'hpsearch', *arguments, repeats=repeats):.2f} s"


def empty_search(function, trials):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = int(python(__file__, function.__name__, trials, folder).split()[-1])
        return f"{time.perf_counter() - start:.1f} s" + (f" for the first {done:,}" if done < trials else "")


def stored_study(trials, scratch):
    folder = scratch / str(trials)
    # Made in memory where possible, since a study waits for the disk at every epoch.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as quick:
        with study_in(quick, trials) as study:
            train(study)
        shutil.copytree(quick, folder)
    cells = {
        "`Study.open`": f"{seconds(hpsearch.Study.open, folder):.2f} s",
        "opening it to resume": f"{seconds(lambda: study_in(folder, trials).close()):.2f} s",
        "`status`": command("status", folder),
        "`report`": f"{command('report', folder, repeats=1)}, {(folder / 'report.html').stat().st_size / 1e6:.1f} MB",
        "`export` to CSV": command("export", folder, scratch / "trials.csv", repeats=1),
        "`export` to Parquet, by epoch": command("export", folder, scratch / "all.parquet", "--by", "epoch", repeats=1),
    }
    with study_in(folder, trials + 5) as study:
        return cells | {"one `tell`": f"{seconds(train, study, repeats=1) / 5 / EPOCHS * 1000:.2f} ms"}


def predict(model, count, scratch):
    (folder := scratch / f"images-{count}").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (count, 64, 64, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{number}.jpg")
    return command("predict", model, folder, "--out", scratch / "predictions.csv", repeats=1)


def replay(scratch):
    grid = SPACE | {"learning_rate": [0.01, 0.05], "dropout": [0.3, 0.5], "momentum": [0.0, 0.9]}
    with hpsearch.Study(grid, "grid", None, EPOCHS, "maximize", path=scratch / "grid", metric="val_accuracy") as study:
        train(study)
    strategies = ["--strategies", "grid,random,bayes,asha,auto,random", "--out", scratch / "contest"]
    took = command("compare", "--replay", scratch / "grid", *strategies, repeats=1)
    print(f"`compare --replay`, 6 strategies and 50 seeds on a grid of {len(study.trials)}: {took}")


def row(name, cells):
    print("|", name, "|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    model = parser.parse_args().model
    print(f"{os.cpu_count()} cores; `--help` takes {command('--help')}")
    for name, function in EMPTY_SEARCHES.items():
        row(name, [empty_search(function, trials) for trials in SIZES])
    with tempfile.TemporaryDirectory() as scratch:
        columns = [stored_study(trials, Path(scratch)) for trials in STORED_SIZES]
        for name in columns[0]:
            row(name, [column[name] for column in columns])
        if model:
            row("`predict`", [predict(model, count, Path(scratch)) for count in SIZES])
        replay(Path(scratch))


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("with_"):
        print(globals()[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3])))
    else:
        main()
