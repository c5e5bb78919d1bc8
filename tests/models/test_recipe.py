"""The plain-Keras recipe, against `fit`. Nothing here needs TensorFlow, so that it runs on every back end."""

import importlib.util
import io
import os
import tracemalloc
from dataclasses import replace

import keras
import numpy as np
import pytest
from scipy import ndimage

from hpsearch.images.data import load_images
from hpsearch.models import feed
from hpsearch.models.builtin import augment
from hpsearch.models.builtin.objective import BuiltinObjective
from hpsearch.models.builtin.parameters import DEFAULTS
from hpsearch.models.device import Device
from hpsearch.models.feed import Feed
from hpsearch.models.keras_objective import KerasObjective
from hpsearch.objectives.protocol import Resources, Setup
from hpsearch.objectives.timing import stopwatch

SMALL = {"filters": 2, "dense": 8, "batch_size": 8}
BUSY = SMALL | {"augmentation": "heavy", "dropout": 0.3, "l2": 1e-4}
GPU = Device(gpu=True, bytes=1e9)  # all that a GPU changes, done on the CPU
X = np.random.default_rng(0).normal(size=(100, 4))
Y = X @ [1, -2, 0, 3]
ARRAYS = (X[:70], Y[:70], np.linspace(0, 2, 70)), (X[70:], Y[70:])


@pytest.fixture(scope="module")
def data(tmp_path_factory, write_images):
    counts = {f"{split}/{name}": count for split, count in (("train", 11), ("val", 4), ("test", 4)) for name in "abc"}
    return load_images(write_images(tmp_path_factory.mktemp("images"), counts), 8)


def builtin(data, device):
    objective = BuiltinObjective(data)
    objective.use(device, hand_tuned=False)
    return objective


@pytest.fixture(scope="module")
def objective(data):
    return builtin(data, Device(bytes=1e9))


def curve(objective, config, epochs, seed=0, state=None):
    trial = objective.start(Setup(config, seed, 4, state=state))
    return [trial.step() for _ in range(epochs)]


def test_the_builtin_network_trains_as_under_fit_and_delivers_what_it_scored(objective):
    """With fewer images than a batch, their order plays no part."""
    config = DEFAULTS | SMALL | {"batch_size": 64, "dropout": 0, "optimizer": "sgd", "schedule": "constant"}
    config |= {"activation": "elu", "l1": 1e-4, "l2": 1e-3}
    trial = objective.start(Setup(config, 0, 4))
    model = objective.model(config, trial.snapshot())
    model.compile(keras.optimizers.SGD(config["learning_rate"], 0.9), "sparse_categorical_crossentropy")
    plain = model.fit(*objective.data.split("train"), batch_size=64, epochs=4, verbose=0).history
    ours = [trial.step() for _ in range(4)]
    assert [epoch["loss"] for epoch in ours] == pytest.approx(plain["loss"], rel=1e-3)

    images, labels = objective.data.split("val")
    probabilities = objective.model(config, trial.snapshot()).predict_on_batch(np.float32(images))
    assert ours[-1]["val_loss"] == pytest.approx(-np.log(probabilities[range(12), labels]).mean(), rel=1e-4)


def test_a_pause_and_other_trials_in_the_same_compiled_steps_change_nothing(objective):
    whole = curve(objective, BUSY, 3)
    trial = objective.start(Setup(BUSY, 0, 4))
    first, state = trial.step(), trial.save()
    stopwatch.take()
    for change in {"dropout": 0.1}, {"augmentation": "light"}, {"l1": 1e-3}, {"learning_rate": 0.01}:
        assert curve(objective, BUSY | change, 1)[0]["loss"] != first["loss"]
    assert np.isnan(curve(objective, BUSY | {"learning_rate": 1e30}, 1)[0]["val_loss"])
    assert "tracing" not in stopwatch.take()
    assert [first, *curve(objective, BUSY, 2, state=state)] == whole


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_follows_float32_and_hands_on_its_checkpoint(data, objective, policy):
    config = BUSY | {"learning_rate": 1e-4}
    half = builtin(data, replace(GPU, policy=policy)).start(Setup(config, 0, 4))
    before, first, state = half.snapshot(), half.step(), half.save()
    full = curve(objective, config, 2)
    assert first["loss"] != full[0]["loss"]
    assert [first["loss"], curve(objective, config, 1, state=state)[0]["loss"]] == pytest.approx(
        [epoch["loss"] for epoch in full], rel=0.05
    )
    assert (np.load(io.BytesIO(before))["weights"] != np.load(io.BytesIO(state))["weights"]).any()


@pytest.mark.parametrize("kind", ["none", "light", "heavy"])
def test_warps_agree_with_scipy(kind):
    random = np.random.default_rng(0)
    images, warps = random.integers(0, 256, (5, 17, 17, 3), np.uint8), augment.draw_warps(kind, 5, 17, random)
    ours = keras.ops.convert_to_numpy(augment.warp(*map(keras.ops.convert_to_tensor, (images, warps.copy()))))
    for image, warp, result in zip(images, warps, ours, strict=True):
        for channel in range(3):
            plain = ndimage.affine_transform(image[..., channel].T.astype(float), warp, order=1, mode="nearest").T
            np.testing.assert_allclose(result[..., channel], plain, atol=0.01)


@pytest.mark.parametrize("device", [Device(), GPU, replace(GPU, bytes=0)], ids=["cpu", "resident", "streamed"])
def test_a_feed_gives_every_batch_once_in_calls_of_one_shape(monkeypatch, device):
    monkeypatch.setattr(feed, "CALL_STEPS", 4)
    batches = np.random.default_rng(0).permutation(70).reshape(10, 7)
    calls = list(Feed({"x": np.arange(70, dtype=np.uint8)}, device).calls(batches))
    assert [tuple(data["x"].shape) for data, _, _ in calls] == [(4, 7)] * 3
    given = np.concatenate([keras.ops.convert_to_numpy(data["x"])[:count] for data, _, count in calls])
    assert given.tolist() == batches.tolist()


def test_a_set_too_large_for_the_card_is_never_copied(tmp_path):
    images = np.memmap(tmp_path / "pixels", np.uint8, "w+", shape=(4000, 224, 224, 3))
    tracemalloc.start()
    (batch,) = Feed(images, replace(GPU, bytes=images.nbytes)).batches(np.array([[3999, 0]]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tuple(batch.shape) == (2, 224, 224, 3)
    assert peak < images.nbytes / 100


class OwnStep(keras.Sequential):
    def train_step(self, *arguments):
        return super().train_step(*arguments)


class OwnMetric(keras.Sequential):
    def compute_metrics(self, x, y, y_pred, sample_weight=None):
        return super().compute_metrics(x, y, y_pred, sample_weight) | {"extra": keras.ops.ones(())}


def regressor(config, kind=keras.Sequential):
    layers = [keras.layers.Dense(8, "tanh"), keras.layers.BatchNormalization(), keras.layers.Dropout(config["dropout"])]
    model = kind([keras.Input((4,)), *layers, keras.layers.Dense(1, kernel_regularizer="l2")])
    rate = keras.optimizers.schedules.CosineDecay(0.02, 40)
    model.compile(keras.optimizers.Adam(rate, use_ema=config["ema"]), "mse", metrics=["mae"])
    return model


def own(build, device):
    objective = KerasObjective(build, ARRAYS)
    objective.prepare(Resources())
    objective.use(device)
    return objective


@pytest.mark.parametrize("kind", [keras.Sequential, OwnStep, OwnMetric])
def test_a_users_model_trains_as_under_fit(monkeypatch, kind):
    dropout = 0 if keras.backend.backend() == "torch" else 0.2  # there, `fit` draws from the generator that it uses
    config, fits, fit = {"batch_size": 16, "ema": True, "dropout": dropout}, [], keras.Model.fit
    keras.utils.set_random_seed(5)
    model, plain = regressor(config, kind), []
    for epoch in range(2):
        rows = np.random.default_rng([5, epoch]).permutation(70)
        x, y, weights = (array[rows] for array in ARRAYS[0])
        history = model.fit(x, y, 16, verbose=0, sample_weight=weights, shuffle=False)
        model.set_weights(model.get_weights())  # on JAX, a second `fit` with averaging fails without this
        scores = {f"val_{key}": it for key, it in model.evaluate(*ARRAYS[1], 16, verbose=0, return_dict=True).items()}
        plain.append(pytest.approx({key: values[0] for key, values in history.history.items()} | scores, rel=1e-4))
    monkeypatch.setattr(keras.Model, "fit", lambda *given, **named: fits.append(1) or fit(*given, **named))
    assert curve(own(lambda config: regressor(config, kind), Device()), config, 2, seed=5) == plain
    assert bool(fits) == (kind is not keras.Sequential)


def test_on_a_gpu_a_users_paused_model_resumes_without_being_built_again():
    config, built = {"batch_size": 10, "ema": False, "dropout": 0.2}, []
    objective = own(lambda config: built.append(1) or regressor(config), GPU)
    trial = objective.start(Setup(config, 0, 4))
    first, state, second = trial.step(), trial.save(), trial.step()
    assert curve(objective, config, 1, seed=1) != [first]
    assert (curve(objective, config, 1, state=state), len(built)) == ([second], 2)
    assert curve(objective, config, 1) == [first]


@pytest.mark.skipif(bool(importlib.util.find_spec("torch")), reason="PyTorch is installed")
def test_a_missing_back_end_is_named(cli):
    error = cli("run", "--workers", 0, status=2, env=os.environ | {"KERAS_BACKEND": "torch"}).stderr
    assert error.startswith("error: Keras's back end, torch, is not installed") and error.count("\n") == 1
