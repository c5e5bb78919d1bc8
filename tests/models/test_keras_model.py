import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from hpsearch.errors import InputError
from hpsearch.models.inference import evaluate, predict
from hpsearch.models.keras_objective import KerasObjective
from hpsearch.objectives.protocol import Resources, Setup
from hpsearch.objectives.timing import stopwatch

CONFIG = {"rate": 0.02, "batch_size": 16}
X = np.random.default_rng(0).normal(size=(120, 4))
Y = X @ [1, -2, 0, 3]
ARRAYS = (X[:70], Y[:70]), (X[70:100], Y[70:100]), (X[100:], Y[100:])


def regressor(config):
    model = keras.Sequential([keras.layers.Dense(8, "tanh"), keras.layers.Dropout(0.2), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(config["rate"], 40)), "mse")
    return model


def datasets(config):
    order = np.random.permutation(100)
    train, val = (tf.data.Dataset.from_tensor_slices((X[rows], Y[rows])) for rows in (order[:70], order[70:]))
    return train.shuffle(70).batch(config["batch_size"]).prefetch(1), val.batch(30)


def prepared(build, data, **options):
    objective = KerasObjective(build, data, **options)
    objective.prepare(Resources())
    return objective


@pytest.mark.parametrize("data", [ARRAYS, datasets], ids=["arrays", "tf.data"])
def test_a_curve_survives_a_pause_and_other_trials(data):
    objective = prepared(regressor, data)
    training = objective.start(Setup(CONFIG, seed=1, epochs=4))
    curve = [training.step(), training.step()]
    state = training.save()
    curve += [training.step(), training.step()]
    assert curve[-1]["val_loss"] < curve[0]["val_loss"]

    assert objective.start(Setup(CONFIG, seed=2, epochs=4)).step() != curve[0]
    assert objective.start(Setup(CONFIG, seed=1, epochs=4)).step() == curve[0]
    resumed = prepared(regressor, data).start(Setup(CONFIG, seed=1, epochs=4, state=state))
    assert [resumed.step(), resumed.step()] == curve[2:]


def test_the_snapshot_is_delivered_and_scored_on_the_test_split(tmp_path):
    objective = prepared(regressor, lambda: ARRAYS)
    training = objective.start(Setup(CONFIG, seed=0, epochs=2))
    stopwatch.take()
    first, snapshot = training.step(), training.snapshot()
    assert "tracing" in stopwatch.take()
    training.step()
    assert "tracing" not in stopwatch.take()
    assert training.model.optimizer.iterations.numpy() == 2 * 5  # 70 rows in batches of 16
    scores = objective.deliver(CONFIG, snapshot, tmp_path)
    model = keras.saving.load_model(tmp_path / "best.keras")
    val_loss, test_loss = (np.mean((np.ravel(model(x)) - y) ** 2) for x, y in ARRAYS[1:])
    assert (val_loss, {"test_loss": test_loss}) == (pytest.approx(first["val_loss"]), pytest.approx(scores))


@pytest.mark.parametrize(
    ("units", "activation", "loss"), [(2, "softmax", "categorical_crossentropy"), (1, "sigmoid", "binary_crossentropy")]
)
def test_an_image_folder(tmp_path, write_images, units, activation, loss):
    def build(config, data):
        layers = [keras.layers.Rescaling(1 / 64), keras.layers.GlobalAveragePooling2D()]
        model = keras.Sequential([keras.Input(data.shape), *layers, keras.layers.Dense(units, activation)])
        model.compile(keras.optimizers.SGD(0.3), loss, metrics=["accuracy"])
        return model

    objective = prepared(build, write_images(tmp_path / "photos", {"red": 40, "green": 40}), image_size=8)
    training = objective.start(Setup({"batch_size": 4}, seed=0, epochs=1))
    assert training.step()["val_accuracy"] == 1
    assert objective.deliver({}, training.snapshot(), tmp_path / "study")["test_accuracy"] == 1
    assert set(predict(tmp_path / "study", [tmp_path / "photos/red"])[0].class_1) == {"red"}


@pytest.mark.parametrize("dtype", [str, object])
def test_arrays_of_text(dtype):
    def build(config):
        words = keras.layers.TextVectorization(vocabulary=["good", "bad"], output_mode="count")
        model = keras.Sequential([keras.Input((1,), dtype="string"), words, keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.1), "mse")
        return model

    split = np.array(["good good", "bad"] * 20, dtype), np.array([1.0, 0.0] * 20)
    assert prepared(build, (split, split)).start(Setup({"batch_size": 2}, 0, 1)).step()["val_loss"] < 0.01


def test_mistakes_are_named(tmp_path, write_images):
    def flat(shape, units):
        model = keras.Sequential([keras.Input(shape), keras.layers.Flatten(), keras.layers.Dense(units)])
        model.compile("sgd", "mse")
        return model

    photos = write_images(tmp_path, {"a": 3, "b": 3})
    for build, data, message in [
        (regressor, (X, Y), r"expected \(train, val\)"),
        (regressor, ((X, Y[:5]), (X, Y)), r"train arrays .* \[5, 120\]"),
        (regressor, datasets(CONFIG), "give a function"),
        (regressor, lambda: [split.repeat() for split in datasets(CONFIG)], "repeats without end"),
        (lambda config: keras.Sequential(), ARRAYS, "`compile`"),
        (lambda config: flat((32, 32, 3), 10), photos, r"\(10,\) for 2 classes"),
        (lambda config: flat((28, 28, 1), 2), photos, r"shape \(32, 32, 3\)"),
    ]:
        with pytest.raises(InputError, match=message):
            prepared(build, data).start(Setup(CONFIG, seed=0, epochs=1))


def test_the_driver_does_not_load_keras():
    script = "import sys, hpsearch.models.keras_objective, hpsearch.models.export; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"keras", "tensorflow", "ray"} & set(loaded)


def test_xla_compiles_a_step_once_and_not_for_each_batch(tmp_path):
    script = """
import keras, numpy as np, hpsearch
def build(config):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", jit_compile=True)
    return model
split = np.ones((40, 4)), np.ones(40)
objective = hpsearch.KerasObjective(build, (split, split))
hpsearch.search(objective, {"batch_size": [4]}, metric="loss", goal="minimize", epochs=2, workers=0, finalists=0)
"""
    variables = os.environ | {"XLA_FLAGS": f"--xla_dump_to={tmp_path}"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=variables, check=True)
    assert len(list(tmp_path.glob("*one_step*before_optimizations.txt"))) == 2  # training, and validation


def test_the_fingerprint_follows_the_arrays():
    val = ARRAYS[1]
    same, again, other = (KerasObjective(regressor, (({"x": X}, y), val)).fingerprint for y in (Y, list(Y), Y + 1))
    assert same == again != other


def test_the_examples(tmp_path, write_images, cli):
    examples = Path(__file__).parents[2] / "experiments/keras_models"
    write_images(tmp_path / "grey", {"a": 10, "b": 10}, mode="L")
    write_images(tmp_path / "colour", {"x": 10, "y": 10, "z": 10})
    small = "--budget", 1, "--epochs", 1, "--workers", 1, "--finalists", 0
    cli("run", examples / "resnet.yaml", "--data", "grey", "--out", "first", *small)
    command = [sys.executable, examples / "fine_tune.py", "first/best.keras", "colour", "second", "1", "1"]
    subprocess.run(command, cwd=tmp_path, check=True)
    result, classes, _ = evaluate(tmp_path / "second")
    assert list(classes.index) == ["x", "y", "z"]
    assert result["accuracy"] == json.loads(cli("status", "second", "--json").stdout)["test_accuracy"]


def test_a_narrow_strided_shortcut_is_computed_without_strides_and_saved_as_it_was(tmp_path):
    def build(config):
        model = keras.Sequential([keras.Input((7, 8, 3)), keras.layers.Conv2D(4, 1, strides=(2, 3), padding="same")])
        model.compile("sgd", "mse")
        return model

    x = np.random.default_rng(0).random((2, 7, 8, 3), np.float32)
    model = prepared(build, [(x, np.zeros((2, 4, 3, 4)))] * 2).start(Setup({}, seed=0, epochs=1)).model
    graph = tf.function(model, autograph=False).get_concrete_function(x).graph
    assert [op.get_attr("strides") for op in graph.get_operations() if op.type == "Conv2D"] == [[1, 1, 1, 1]]
    model.save(tmp_path / "model.keras")
    assert model(x).numpy() == pytest.approx(keras.saving.load_model(tmp_path / "model.keras")(x).numpy(), abs=1e-6)
