"""The built-in objective, as a worker uses it."""

import io
import json
import math
import pickle
import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from hpsearch.errors import InputError
from hpsearch.images.data import load_images
from hpsearch.models import device
from hpsearch.models.builtin.objective import BuiltinObjective
from hpsearch.models.builtin.parameters import DEFAULTS, METRICS, NAMES, check, default_epochs, default_space
from hpsearch.models.vgg import optimizers, training
from hpsearch.objectives.protocol import Resources, Setup
from hpsearch.objectives.timing import stopwatch

SMALL = {"filters": 4, "dense": 16, "batch_size": 8}
BUSY = SMALL | {"augmentation": "heavy", "dropout": 0.3, "l2": 1e-4, "schedule": "plateau"}
AVERAGED = {"schedule": "cosine_averaged"}


@pytest.fixture(scope="module")
def data(tmp_path_factory, write_images):
    counts = {f"{split}/{name}": count for split, count in (("train", 11), ("val", 4), ("test", 4)) for name in "abc"}
    return load_images(write_images(tmp_path_factory.mktemp("images"), counts), 12)


@pytest.fixture
def objective(data):
    objective = BuiltinObjective(data)
    objective.prepare(Resources())
    return objective


def curve(objective, config, epochs=3, seed=0, **options):
    trial = objective.start(Setup(config, seed, epochs, **options))
    return [trial.step() for _ in range(epochs)]


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_learns_and_reports_every_metric(objective):
    epochs = curve(objective, SMALL, 12)  # 33 images, so one batch has a single image
    assert tuple(epochs[0]) == METRICS
    assert epochs[-1]["val_accuracy"] == 1
    assert epochs[-1]["loss"] < epochs[0]["loss"]
    assert epochs[0]["learning_rate"] == DEFAULTS["learning_rate"] > epochs[-1]["learning_rate"]


def test_a_training_equals_keras_fit(objective):
    """With fewer images than a batch, their order plays no part."""
    config = DEFAULTS | SMALL | {"batch_size": 64, "dropout": 0, "optimizer": "sgd", "schedule": "constant"}
    config |= {"activation": "elu", "l1": 1e-4, "l2": 1e-3}
    objective._hand_tuned.bfloat16 = False
    trial = objective.start(Setup(config, 0, 4))
    model = objective.model(config, trial.snapshot())
    model.compile(
        keras.optimizers.SGD(config["learning_rate"], 0.9), "sparse_categorical_crossentropy", metrics=["acc"]
    )
    plain = model.fit(*objective.data.split("train"), batch_size=64, epochs=4, verbose=0).history
    ours = [trial.step() for _ in range(4)]
    assert [epoch["loss"] for epoch in ours] == pytest.approx(plain["loss"], rel=1e-3)
    assert [epoch["accuracy"] for epoch in ours] == pytest.approx(plain["acc"])


def test_averaging_scores_the_mean_of_an_epoch_and_leaves_the_training_alone(objective, monkeypatch):
    plain, averaged = (objective.start(Setup(BUSY | each, 0, 3)) for each in ({"schedule": "cosine"}, AVERAGED))
    steps, update = [], optimizers.update
    with monkeypatch.context() as patch:
        patch.setattr(optimizers, "update", lambda *arguments: [update(*arguments), steps.append(plain.snapshot())])
        theirs = [plain.step(), plain.step()]
    ours = [averaged.step(), averaged.step()]
    assert [epoch["loss"] for epoch in ours] == [epoch["loss"] for epoch in theirs]
    assert ours[1]["val_loss"] != theirs[1]["val_loss"]
    for name, vector in np.load(io.BytesIO(averaged.snapshot())).items():
        second_epoch = [np.load(io.BytesIO(step))[name] for step in steps[5:]]
        np.testing.assert_allclose(vector, np.average(second_epoch, 0, [1, 4, 9, 16, 25]), atol=1e-6)


@pytest.mark.parametrize("batch_size", [1, 8, 11, 100])
def test_each_epoch_shows_every_image_once_in_a_new_order(objective, monkeypatch, batch_size):
    batches, take = [], training.Split.take
    monkeypatch.setattr(training.Split, "take", lambda split, rows: batches.append(rows) or take(split, rows))
    curve(objective, SMALL | {"batch_size": batch_size}, 2)
    first, second = np.concatenate(batches).reshape(2, 33 + 12)
    assert sorted(first[:33]) == sorted(second[:33]) == list(range(33))
    assert list(first[:33]) != list(second[:33])
    assert list(first[33:]) == list(range(12))
    assert len(batches) == 2 * (math.ceil(33 / batch_size) + 1)


@pytest.mark.parametrize("optimizer", NAMES["optimizer"])
def test_a_pause_after_every_epoch_changes_nothing(objective, optimizer):
    setup, paused = Setup(BUSY | {"optimizer": optimizer}, 0, 6), []
    for _ in range(6):
        trial = objective.start(setup)
        paused.append(trial.step())
        setup = replace(setup, state=trial.save())
    assert paused == curve(objective, setup.config, 6)


def test_a_trial_is_the_same_first_or_fiftieth_and_when_paused_across_processes(data, tmp_path):
    run = """
import json, pathlib, pickle, sys
from hpsearch.objectives.protocol import Resources, Setup
path = pathlib.Path(sys.argv[1])
objective, config = pickle.loads(path.read_bytes())
assert "tensorflow" not in sys.modules and "keras" not in sys.modules
objective.prepare(Resources())
def train(epochs, state=None):
    trial = objective.start(Setup(config, 7, 4, state=state))
    return [trial.step() for _ in range(epochs)], trial.save()
"""
    first = "path.with_name('state').write_bytes(train(2)[1]); print(json.dumps(train(4)[0]))"
    fiftieth = """
for seed in range(49):
    other = {"optimizer": ["adam", "sgd"][seed % 2], "batch_size": 9 + seed, "dropout": seed / 100, "l2": seed / 100}
    objective.start(Setup(config | other, seed, 1)).step()
print(json.dumps([train(4)[0], train(2, path.with_name("state").read_bytes())[0]]))
"""
    (tmp_path / "job").write_bytes(pickle.dumps((BuiltinObjective(data), BUSY | AVERAGED)))
    whole = json.loads(python(run + first, tmp_path / "job"))
    assert json.loads(python(run + fiftieth, tmp_path / "job")) == [whole, whole[2:]]


def test_a_worker_starts_without_what_keras_does_not_need_and_can_still_import_it(data, tmp_path):
    (tmp_path / "job").write_bytes(pickle.dumps(BuiltinObjective(data)))
    run = """
import gc, pathlib, pickle, sys
from hpsearch.objectives.protocol import Resources
pickle.loads(pathlib.Path(sys.argv[1]).read_bytes()).prepare(Resources())
print("keras" in sys.modules, "sklearn" in sys.modules, gc.isenabled())
import sklearn.svm
"""
    assert python(run, tmp_path / "job").split() == ["True", "False", "True"]


@pytest.mark.parametrize(
    "change", [{"dropout": 0.1}, {"augmentation": "light"}, {"l1": 1e-3}, {"initializer": "he_normal"}, {"seed": 1}]
)
def test_settings_that_share_a_traced_step_still_take_effect(objective, change):
    usual = curve(objective, BUSY, 1)
    stopwatch.take()
    assert curve(objective, BUSY | change, 1, seed=change.get("seed", 0))[0]["loss"] != usual[0]["loss"]
    assert "tracing" not in stopwatch.take()


@pytest.mark.parametrize(("metric", "epochs"), [("val_accuracy", 5), ("val_loss", 7), ("val_balanced_accuracy", 6)])
def test_patience_and_plateau_follow_the_metric_through_pauses(objective, monkeypatch, metric, epochs):
    scores = iter([(3, 0.5, 0.2), (2, 0.5, 0.3), *[(1, 0.5, 0.3)] * 10])
    monkeypatch.setattr(training.HandTunedTraining, "_validate", lambda _: next(scores))
    setup, rates = Setup(BUSY | {"patience": 4, "learning_rate": 0.01}, 0, 12, metric), []
    while result := (trial := objective.start(setup)).step():
        rates.append(result["learning_rate"])
        assert trial.finished == (len(rates) == epochs)
        setup = replace(setup, state=trial.save())
    assert rates == pytest.approx([0.01] * (epochs - 1) + [0.001])


def test_divergence_makes_every_score_nan_and_spares_the_next_trial(objective):
    usual = curve(objective, SMALL)
    last = curve(objective, SMALL | {"optimizer": "sgd", "learning_rate": 1e30}, 1)[0]
    assert all(math.isnan(last[name]) for name in ("loss", "accuracy", "val_loss", "val_accuracy"))
    assert math.isnan(last["val_balanced_accuracy"])
    assert curve(objective, SMALL) == usual


def test_running_out_of_memory_fails_that_trial_alone(objective, monkeypatch):
    def exhausted(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    usual = curve(objective, SMALL)
    with monkeypatch.context() as patch, pytest.raises(MemoryError, match="out of memory"):
        patch.setattr(optimizers, "update", exhausted)
        curve(objective, SMALL)
    assert curve(objective, SMALL) == usual


@pytest.mark.parametrize("optimizer", ["adam", "nadam", "adagrad", "nesterov"])
def test_the_recipe_for_gpus_gives_the_same_curve_and_either_resumes_the_others_checkpoint(data, objective, optimizer):
    """The two draw dropout's masks differently, and only one has a short batch."""
    config = BUSY | AVERAGED | {"optimizer": optimizer, "batch_size": 11, "dropout": 0, "activation": "elu"}
    config |= {"learning_rate": 1e-4}
    recipe = BuiltinObjective(data)
    recipe.use(device.Device(), hand_tuned=False)
    objective._hand_tuned.bfloat16 = False
    setup, taking_turns = Setup(config, 0, 3), []
    for each in recipe, objective, recipe:
        trial = each.start(setup)
        taking_turns.append(pytest.approx(trial.step(), rel=2e-3))
        setup = replace(setup, state=trial.save())
    assert curve(objective, config) == taking_turns


@pytest.mark.parametrize(
    ("capability", "policy"), [((6, 0), "float32"), ((7, 5), "mixed_float16"), ((9, 0), "mixed_bfloat16")]
)
def test_a_gpu_is_shared_and_trains_in_the_fastest_precision_that_it_has(monkeypatch, capability, policy):
    growing = []
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["card"])
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *_: None)
    for pool in "intra", "inter":
        monkeypatch.setattr(tf.config.threading, f"set_{pool}_op_parallelism_threads", lambda _: None)
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *call: growing.append(call))
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: {"compute_capability": capability})
    monkeypatch.setattr("hpsearch.models.backends.tensorflow.smallest_card_bytes", lambda: 400)
    assert device.configure(Resources(gpus=0.25)) == device.Device(True, policy, 100)
    assert growing == [("card", True)]
    assert not device.configure(Resources(gpus=0)).gpu


@pytest.mark.parametrize("change", [{"activation": "prelu"}, AVERAGED, AVERAGED | {"batch_norm": False}])
def test_the_delivered_model_is_the_snapshot_and_loads_without_hpsearch(objective, tmp_path, change):
    config = BUSY | change
    trial = objective.start(Setup(config, 0, 3))
    kept, snapshot = trial.step(), trial.snapshot()
    trial.step()
    assert 0 <= objective.deliver(config, snapshot, tmp_path)["test_accuracy"] <= 1
    np.savez(tmp_path / "val.npz", *objective.data.split("val"))
    load = """
import json, sys
sys.modules["hpsearch"] = None
import keras, numpy as np
model = keras.saving.load_model(sys.argv[1] + "/best.keras")
images, labels = np.load(sys.argv[1] + "/val.npz").values()
loss = keras.losses.SparseCategoricalCrossentropy()(labels, model(images))
print(json.dumps([float(loss), model.count_params()]))
"""
    assert json.loads(python(load, tmp_path)) == pytest.approx([kept["val_loss"], kept["weights"]], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("fliters", 8, "did you mean 'filters'"),
        ("optimizer", "Adam", "did you mean 'adam'"),
        ("activation", ["relu"], "unknown activation"),
        ("depth", 12, "11, 13, 16 or 19, not 12"),
        ("filters", 0, "at least 1, not 0"),
        ("batch_size", 32.5, "whole number"),
        ("kernel", True, "whole number"),
        ("dropout", 1, "below 1"),
        ("learning_rate", "0.1", "not '0.1'"),
        ("l2", math.nan, "at least 0"),
        ("batch_norm", "no", "true or false"),
        ("patience", 0, "or null"),
    ],
)
def test_bad_values_are_named(name, value, words):
    with pytest.raises(InputError, match=words):
        check(name, value)


@pytest.mark.parametrize(("gpu", "size"), [(False, 32), (False, 224), (True, 32)])
def test_the_default_space_is_valid_and_holds_the_defaults(gpu, size):
    for name, spec in default_space(gpu, size).items():
        values = spec.get("values") or [spec["min"], spec["max"]]
        for value in values:
            check(name, value)
        assert spec["default"] in values if "values" in spec else spec["min"] <= spec["default"] <= spec["max"]
    assert default_epochs(500, gpu) > default_epochs(7000, gpu) >= default_epochs(10**6, gpu) >= 5
