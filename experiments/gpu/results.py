"""Does the GPU compute what the CPU does, resume where it paused, and survive running out of memory?"""

import importlib.metadata
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hpsearch.images.data import ImageData, load_images
from hpsearch.models.builtin.objective import BuiltinObjective
from hpsearch.objectives.protocol import Resources, Setup

# Smooth and gentle, so that rounding errors do not grow; without dropout, whose masks differ between devices.
GENTLE = {"optimizer": "sgd", "learning_rate": 0.003, "activation": "elu", "pooling": "average", "dropout": 0}
GENTLE |= {"augmentation": "heavy", "l2": 1e-4, "filters": 8}
BUSY = GENTLE | {"dropout": 0.3}
COUNTS = {"train": 1280, "val": 500}
EPOCHS = 3
TOLERANCES = {"float32": 0.01, "mixed_float16": 0.02, "mixed_bfloat16": 0.05}  # of a loss, beside the CPU's


class Few(ImageData):
    def split(self, name):
        return tuple(array[: COUNTS[name]] for array in super().split(name))


class Noise(ImageData):
    @classmethod
    def of(cls, size, train, val):
        return cls(None, [*map(str, range(50))], size, 3, "", {"train": train, "val": val, "test": 1}, [])

    def split(self, name):
        random, count = np.random.default_rng(0), self.counts[name]
        return random.integers(0, 256, (count, *self.shape), np.uint8), np.arange(count, dtype=np.int32) % 50


def check(box):
    folder = load_images().folder
    with ThreadPoolExecutor() as threads:  # the CPU trains meanwhile
        expected = threads.submit(box.run, on_cpu, folder, gpu=False)
        about, trained, paused, after = box.run(on_gpu, folder)
    print(about)
    for policy, (curve, _) in trained.items():
        gap = _gap(curve, expected.result())
        box.expect(f"{policy} follows the CPU's losses", gap < TOLERANCES[policy], f"within {gap:.2%}")
    curve, snapshot = next(iter(trained.values()))
    gap = abs(box.run(validation_loss, folder, snapshot, gpu=False) / curve[-1]["val_loss"] - 1)
    box.expect("the delivered model scores on a CPU what its epoch did", gap < 0.002, f"within {gap:.3%}")
    box.expect("a paused trial goes on as an unpaused one does", paused < 0.005, f"within {paused:.3%}")
    if not box.rehearsal:
        box.expect("running out of memory is named", after[0].startswith("MemoryError: out of memory"), after[0])
        box.expect("the next trial is unharmed", after[1] < 0.005, f"within {after[1]:.3%}")


def on_cpu(box, folder):
    objective = BuiltinObjective(Few.open(folder))
    objective.prepare(Resources(box.resources.threads))
    return _train(objective, GENTLE)[0]


def validation_loss(box, folder, snapshot):
    objective = BuiltinObjective(Few.open(folder))
    images, labels = objective.data.split("val")
    probabilities = objective.model(GENTLE, snapshot).predict(np.float32(images), len(images), verbose=0)
    return -np.log(probabilities[np.arange(len(labels)), labels]).mean()


def on_gpu(box, folder):
    device, objectives = box.device(), {}
    for policy in dict.fromkeys([device.policy, "mixed_float16", "float32"]):
        objectives[policy] = BuiltinObjective(Few.open(folder))
        objectives[policy].use(replace(device, policy=policy))
    trained = {policy: _train(objective, GENTLE) for policy, objective in objectives.items()}

    objective, setup, paused = objectives[device.policy], Setup(BUSY, 0, EPOCHS), []
    for _ in range(EPOCHS):
        trial = objective.start(setup)
        paused.append(trial.step())
        setup = replace(setup, state=trial.save())
        objective.start(Setup(GENTLE, 1, EPOCHS)).step()  # another trial uses the same compiled steps
    whole = _train(objective, BUSY)[0]
    after = None if box.rehearsal else (_overflow(device), _gap(_train(objective, BUSY)[0], whole))
    return _about(device), trained, _gap(paused, whole), after


def _train(objective, config):
    trial = objective.start(Setup(config, 0, EPOCHS))
    return [trial.step() for _ in range(EPOCHS)], trial.snapshot()


def _gap(curve, expected):
    """The largest relative difference of a loss."""
    pairs = zip(curve, expected, strict=True)
    return np.max([abs(ours[name] / theirs[name] - 1) for ours, theirs in pairs for name in ("loss", "val_loss")])


def _overflow(device):
    """Fills the card but for about 1 GiB, and starts a trial that needs several."""
    import keras

    from hpsearch.models.device import as_memory_error

    ballast = []
    with suppress(MemoryError), as_memory_error("", lambda: None):
        while True:
            ballast.append(keras.ops.ones((2**26,)))
            float(ballast[-1][0])  # a back end may fail only when the result is needed
    del ballast[-4:]
    objective = BuiltinObjective(Noise.of(224, 128, 1))
    objective.use(device)
    try:
        objective.start(Setup({"depth": 13, "filters": 64, "dense": 8, "batch_size": 128}, 0, 1)).step()
    except Exception as error:
        return f"{type(error).__name__}: {error}"[:200]
    return "it did not run out"


def _about(device):
    import keras

    backend = keras.backend.backend()
    cards = subprocess.getoutput("nvidia-smi --query-gpu=name --format=csv,noheader") if device.gpu else "CPU"
    return f"{cards}; {device.policy}; Keras {keras.__version__} on {backend} {importlib.metadata.version(backend)}\n"
