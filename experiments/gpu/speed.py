"""hpsearch beside plain `model.fit`: large networks' images a second, and a search of small ones."""

import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
from results import Noise

from hpsearch import Study
from hpsearch.images.data import load_images
from hpsearch.models.builtin.objective import BuiltinObjective
from hpsearch.models.builtin.parameters import DEFAULTS
from hpsearch.models.keras_objective import KerasObjective
from hpsearch.objectives.protocol import Resources, Setup

THESIS = DEFAULTS | {"depth": 19, "dense": 512, "batch_size": 128, "optimizer": "sgd", "learning_rate": 0.001}
THESIS |= {"activation": "elu", "dropout": 0.3, "schedule": "plateau"}
NETWORKS = {
    f"VGG-19, {filters} filters, {kernel}×{kernel}": THESIS | {"filters": filters, "kernel": kernel}
    for filters in (32, 64)
    for kernel in (3, 5)
} | {"ResNet-50": THESIS}
TIMED_EPOCHS = 2
SEARCH = "--budget", "3", "--finalists", "0"


def images_a_second(box):
    """Epochs of 1,536 random images of 224 pixels, with a twelfth as many to validate on, as in the thesis."""
    data = Noise.of(32, 128, 16) if box.rehearsal else Noise.of(224, 1536, 128)
    networks = dict([*NETWORKS.items()][:: 4 if box.rehearsal else 1])
    ours, plain = (box.run(_time_networks, side, networks, data) for side in (_our_epochs, _plain_epochs))
    print("| network | images a second | under `fit` | ratio | first epoch, s | under `fit` |\n" + "|---" * 6 + "|")
    for name in networks:
        (first, later), (plain_first, plain_later) = ours[name], plain[name]
        rates = " | ".join(f"{data.counts['train'] / seconds:,.0f}" for seconds in (later, plain_later))
        print(f"| {name} | {rates} | {plain_later / later:.2f}× | {first:.0f} | {plain_first:.0f} |")


def _time_networks(box, side, networks, data):
    """For each, the seconds to the end of its first epoch, and the median of later ones. NaN: it does not fit."""
    import keras

    from hpsearch.models.device import as_memory_error

    device, seconds = box.device(), {}
    for name, config in networks.items():
        keras.backend.clear_session()
        times = [time.perf_counter()]
        try:
            with as_memory_error("", lambda: None):
                side(name, config, data, device, lambda times=times: times.append(time.perf_counter()))
            first, *later = np.diff(times)
            seconds[name] = first, statistics.median(later)
        except MemoryError:
            seconds[name] = np.nan, np.nan
    return seconds


def _our_epochs(name, config, data, device, epoch_ended):
    import keras
    import plain

    if name.startswith("VGG"):
        objective = BuiltinObjective(data)
    else:
        keras.config.set_dtype_policy(device.policy)  # as a user's file would
        objective = KerasObjective(plain.resnet, data)
        objective.prepare(Resources(gpus=1, own_process=False))
    objective.use(device)
    trial = objective.start(Setup(config, 0, 100))
    for _ in range(1 + TIMED_EPOCHS):
        trial.step()
        epoch_ended()


def _plain_epochs(name, config, data, device, epoch_ended):
    import keras
    import plain

    keras.config.set_dtype_policy(device.policy)
    model = plain.vgg(config, data, 10**4) if name.startswith("VGG") else plain.resnet(config, data)
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: epoch_ended())
    plain.fit(model, config, data, 1 + TIMED_EPOCHS, callbacks=[clock])


def search(box):
    """The default search of the embedded sample, from the command to its report. Then its trials again, each in one
    `fit` of as many epochs as it got. The peer is spared choosing, pausing, storing and delivering.
    """
    options = ("--budget", "1", "--epochs", "1", "--finalists", "0") if box.rehearsal else SEARCH
    load_images(gpu=True)  # so that neither side decodes them
    with tempfile.TemporaryDirectory() as folder:
        command = ["run", "--workers", "0", "--seed", str(box.seed), "--out", folder, *options]
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "hpsearch", *command], check=True, stdout=subprocess.DEVNULL)
        ours, history = time.monotonic() - began, Study.open(folder).history
    trials = [(DEFAULTS | trial.config, trial.reached) for trial in history.trials]
    began = time.monotonic()
    plain_best = box.run(_replay, trials, history.epochs)
    plain, best = time.monotonic() - began, max(trial.value or 0 for trial in history.trials)
    print(f"{len(trials)} trials, {sum(epochs for _, epochs in trials)} epochs in all")
    print(f"hpsearch: {ours:.0f} s, best accuracy {best:.1%}; `fit`: {plain:.0f} s, {plain_best:.1%}")
    print(f"ratio {plain / ours:.2f}×")
    broken = [trial.cause for trial in history.trials if trial.state == "failed"]
    box.expect("no trial fails", not broken, broken or "none did")


def _replay(box, trials, full):
    import keras
    import plain

    policy, data, best = box.device().policy, load_images(gpu=True), 0
    for config, epochs in trials:
        keras.backend.clear_session()
        keras.config.set_dtype_policy(policy)
        model = plain.vgg(config, data, plain.steps_in(config, data, full), box.steps_per_execution)
        best = max([best, *plain.fit(model, config, data, epochs).get("val_accuracy", [])])
    return best
