"""Seconds from the command to a validation accuracy: `hpsearch run` against Ray Tune's ASHA, Optuna and `model.fit`.

    python experiments/speed/time_to_target.py [--seeds 5] [--targets 0.88 0.89 0.9] [--limit 400]

Both search the same space on the embedded Fashion-MNIST sample, with all cores, and neither is given a starting point.
A third side is hpsearch with `schedule: cosine`, which scores the last weights of an epoch, as `model.fit` does.
Run it on an idle machine.
"""

import argparse
import json
import math
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from hpsearch.execution.ray.session import ray_session
from hpsearch.images.data import load_images

EPOCHS = 9
SPACE = {
    "filters": [8, 16],
    "dense": [128, 256],
    "activation": ["relu", "elu"],
    "optimizer": ["adam", "rmsprop", "sgd"],
    "batch_size": [64, 128],
    "augmentation": ["none", "light"],
    "learning_rate": {"min": 1e-4, "max": 1e-1, "log": True},
    "dropout": {"min": 0.0, "max": 0.5},
}
OUR_SPACES = {"hpsearch": SPACE, "unaveraged": SPACE | {"schedule": "cosine"}}


def stock_trial(config, splits):
    """The same VGG-11 and cosine schedule, as the manuals of Keras and Ray Tune teach."""
    import keras
    import tensorflow as tf
    from keras import layers
    from ray import tune

    tf.config.threading.set_intra_op_parallelism_threads(1)
    keras.backend.clear_session()
    train, val = (tf.data.Dataset.from_tensor_slices(split) for split in splits)
    batches = train.shuffle(len(train)).batch(config["batch_size"])
    if config["augmentation"] == "light":
        augment = keras.Sequential([layers.RandomFlip("horizontal"), layers.RandomZoom(0.2, 0.2, fill_mode="nearest")])
        batches = batches.map(lambda x, y: (augment(x, training=True), y), tf.data.AUTOTUNE)

    model = keras.Sequential([keras.Input((32, 32, 1)), layers.Rescaling(1 / 255)])
    for convolutions, width in zip((1, 1, 2, 2, 2), (1, 2, 4, 8, 8), strict=True):
        for _ in range(convolutions):
            model.add(layers.Conv2D(width * config["filters"], 3, padding="same", activation=config["activation"]))
        model.add(layers.BatchNormalization(momentum=0.9))
        model.add(layers.MaxPooling2D())
    model.add(layers.Flatten())
    for _ in range(2):
        model.add(layers.Dense(config["dense"], activation=config["activation"]))
        model.add(layers.Dropout(config["dropout"]))
    model.add(layers.Dense(10, activation="softmax"))

    settings = {"learning_rate": keras.optimizers.schedules.CosineDecay(config["learning_rate"], EPOCHS * len(batches))}
    settings |= {"momentum": 0.9} if config["optimizer"] == "sgd" else {}
    optimizer = type(keras.optimizers.get(config["optimizer"]))(**settings)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    report = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: tune.report(logs))
    model.fit(
        batches.prefetch(tf.data.AUTOTUNE), validation_data=val.batch(256), epochs=EPOCHS, verbose=0, callbacks=[report]
    )


def stock_search(seed, folder):
    import ray
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    class Scores(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **_):
            with (folder / "scores").open("a") as file:
                print(result["val_accuracy"], file=file)

    def distribution(spec):
        if isinstance(spec, list):
            return tune.choice(spec)
        return (tune.loguniform if spec.get("log") else tune.uniform)(spec["min"], spec["max"])

    data = load_images()
    splits = [tuple(map(np.array, data.split(name))) for name in ("train", "val")]
    # Tune gives a stopped trial 2 s to end. If Keras takes longer, that worker is lost and never replaced.
    os.environ["TUNE_FUNCTION_THREAD_TIMEOUT_S"] = "60"
    with ray_session(None, folder / "ray.log"):
        tune.Tuner(
            tune.with_parameters(stock_trial, splits=splits),
            param_space={name: distribution(spec) for name, spec in SPACE.items()},
            tune_config=tune.TuneConfig(
                metric="val_accuracy",
                mode="max",
                search_alg=OptunaSearch(seed=seed),
                scheduler=ASHAScheduler(max_t=EPOCHS),
                num_samples=-1,
                max_concurrent_trials=int(ray.cluster_resources()["CPU"]),
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=str(folder), verbose=0, callbacks=[Scores()]),
        ).fit()


def scores_so_far(folder):
    if (folder / "scores").exists():
        return [float(word) for word in (folder / "scores").read_text().split()]
    if not (folder / "study.db-wal").exists():
        return []
    with closing(sqlite3.connect(folder / "study.db")) as study:
        return [value for (value,) in study.execute("SELECT ifnull(value, 0) FROM epochs")]


def race(side, seed, targets, limit):
    """Seconds to each target, infinite if it was not reached within the limit, and the epochs trained by the end."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as place:
        folder, reached = Path(place), {}
        study = {"parameters": OUR_SPACES.get(side), "epochs": EPOCHS, "budget": 1000}
        (folder / "study.yaml").write_text(json.dumps(study))
        ours = ["-m", "hpsearch", "run", folder / "study.yaml", "--seed", seed, "--finalists", 0, "--out", folder]
        arguments = ours if side in OUR_SPACES else [__file__, "stock", seed, folder]
        start = time.perf_counter()
        log, command = folder / "output", [sys.executable, *map(str, arguments)]
        with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as search:
            while (seconds := time.perf_counter() - start) < limit and len(reached) < len(targets):
                best = max(scores := scores_so_far(folder), default=0)
                reached = {target: seconds for target in targets if best >= target - 1e-6} | reached
                assert search.poll() is None, f"{side} ended early: {log.read_text()[-2000:]}"
                time.sleep(0.25)
            errors = [line for file in folder.rglob("ray.log") for line in file.open() if " ERROR " in line]
            search.terminate()
        assert not errors, f"{side} did not run as it should: {errors}"
        return [reached.get(target, math.inf) for target in targets], len(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--targets", type=float, nargs="+", default=[0.88, 0.89, 0.9])
    parser.add_argument("--limit", type=float, default=400, help="seconds; a run that misses a target counts as this")
    options = parser.parse_args()
    load_images()  # both sides start from decoded images
    times = {side: [] for side in (*OUR_SPACES, "stock")}
    for seed in range(options.seeds):
        for side, taken in times.items():
            seconds, epochs = race(side, seed, options.targets, options.limit)
            print(f"seed {seed}, {side}: {', '.join(f'{each:.0f}' for each in seconds)} s; {epochs} epochs", flush=True)
            taken.append(np.minimum(seconds, options.limit))
    from scipy import stats  # not above, where it would count in the stock side's start-up

    logs = {side: np.log(taken) for side, taken in times.items()}
    for side, taken in logs.items():
        means = ", ".join(f"{each:.0f}" for each in np.exp(taken.mean(axis=0)))
        print(f"{side}: geometric means of {means} s, and {np.exp(taken.mean()):.0f} s over all targets")
    for side in OUR_SPACES:
        ours, stock = logs[side].mean(axis=1), logs["stock"].mean(axis=1)
        low, high = np.exp(stats.ttest_ind(stock, ours, equal_var=False).confidence_interval(0.9))
        print(
            f"{side}: {np.exp(stock.mean() - ours.mean()):.1f}× as fast as stock; 90% interval {low:.1f} to {high:.1f}"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["stock"]:
        stock_search(int(sys.argv[2]), Path(sys.argv[3]))
    else:
        main()
