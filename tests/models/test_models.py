"""Delivery, predict, evaluate and export, on one small trained model."""

import json
import shutil
import sys

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import binomtest

from hpsearch.cli import models
from hpsearch.errors import InputError
from hpsearch.images.data import load_images
from hpsearch.models.classifier import Classifier, scores
from hpsearch.models.delivery import deliver_classifier
from hpsearch.models.export import SAVED_MODEL_FILES, _with_quantisable_selu, export
from hpsearch.models.inference import evaluate, predict
from hpsearch.strategies import make_strategy
from hpsearch.study.objective_specs import PythonOnImagesSpec
from hpsearch.study.settings import Settings
from hpsearch.study.study import Study

CLASSES = ["2", "10", "=beyaz gül"]


def record_study(folder, source, data):
    spec = PythonOnImagesSpec(data=str(source), image_size=data.size)
    settings = Settings(
        parameters={"a": [1, 2]}, goal="maximize", budget=1, objective=spec, fingerprint=data.fingerprint
    )
    Study.from_settings(settings, make_strategy("random")[1], folder).close()


@pytest.fixture(scope="module")
def photos(tmp_path_factory, write_images):
    root = write_images(tmp_path_factory.mktemp("photos"), dict.fromkeys(CLASSES, 80), side=20)
    for number in range(20):  # wrong labels, so that the model makes mistakes
        (root / f"2/{number}.png").rename(root / f"10/wrong{number}.png")
    return root


@pytest.fixture(scope="module")
def delivered(tmp_path_factory, photos):
    folder, data = tmp_path_factory.mktemp("study"), load_images(photos, 16)
    keras.utils.set_random_seed(0)
    layers = keras.layers
    body = [layers.Conv2D(64, 3, activation="selu"), layers.BatchNormalization(momentum=0.5), layers.Dropout(0.3)]
    head = [layers.GlobalAveragePooling2D(), layers.Dense(256, "relu"), layers.Dense(3)]
    model = keras.Sequential([keras.Input(data.shape), layers.Rescaling(1 / 255), *body, *head])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(*data.split("train"), epochs=4, verbose=0)
    record_study(folder, photos, data)
    return folder, data, deliver_classifier(model, data, folder)


@pytest.fixture
def study(delivered):
    return delivered[0]


def test_delivery_scores_what_plain_keras_scores(delivered):
    folder, data, result = delivered
    images, labels = data.split("test")
    logits = keras.saving.load_model(folder / "best.keras")(np.float32(images))
    assert 0.7 < result["test_accuracy"] == np.mean(np.argmax(logits, axis=1) == labels) < 1
    assert json.loads((folder / "classes.json").read_bytes()) == CLASSES
    saved = np.load(folder / "predictions.npz")
    assert saved["top_probabilities"] == pytest.approx(np.sort(keras.ops.softmax(logits))[:, ::-1], abs=1e-6)
    rows = saved["sample_rows"]
    assert len(set(rows)) == 24 and saved["top_classes"][rows[0], 0] != labels[rows[0]]
    assert np.array_equal(saved["sample_images"], images[rows])


@pytest.mark.parametrize("right", [0, 37, 50])
def test_the_interval_is_wilsons(right):
    result = scores(np.array([[0, 1]] * right + [[1, 0]] * (50 - right)), np.zeros(50, int))
    expected = binomtest(right, 50).proportion_ci(method="wilson")
    assert (result["accuracy_low"], result["accuracy_high"]) == pytest.approx(expected, abs=1e-6)
    assert result["top5_accuracy"] == 1


@pytest.mark.parametrize(("logits", "output"), [(False, 0.75), (True, np.log(3))])
def test_one_unit_stands_for_two_classes(logits, output):
    probabilities = Classifier(["a", "b"], 8, 1, logits).probabilities(np.array([[output]]))
    assert probabilities[0] == pytest.approx([0.25, 0.75])


def test_predict_needs_only_the_model_files_and_repeats_the_preprocessing(study, photos, tmp_path):
    alone = shutil.copytree(study, tmp_path / "alone", ignore=shutil.ignore_patterns("study.*"))
    table, notes = predict(alone, [photos])
    assert (len(table), notes) == (240, [])
    for chance in np.load(study / "predictions.npz")["top_probabilities"][:, 0]:
        assert np.abs(table.probability_1 - chance).min() < 2e-6


def test_predict_command(study, photos, tmp_path, capfd):
    (tmp_path / "broken.jpg").write_text("x")
    Image.new("L", (50, 30), 90).save(tmp_path / "grey", "PNG")
    files = [photos / CLASSES[2] / "0.png", tmp_path / "broken.jpg", tmp_path / "grey"]
    models.predict(study, files)
    printed = capfd.readouterr()
    assert printed.out.startswith(f"{files[0]}: {CLASSES[2]} ") and len(printed.out.splitlines()) == 2
    assert printed.err == f"Left out damaged or unreadable files (1): {files[1]} (not an image)\n"
    models.predict(study, files[:1], tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert table.class_1[0].endswith(CLASSES[2]) and not table.class_1[0].startswith("=")
    for paths, message in ([files[1]], "none of the images"), ([tmp_path / "gone"], "no such"):
        with pytest.raises(InputError, match=message):
            predict(study, paths)


def test_evaluate_repeats_the_test_score_and_never_counts_training_images(delivered, photos, capfd):
    folder, _, result = delivered
    for source in None, photos:
        models.evaluate(folder, source, as_json=True)
        printed = capfd.readouterr()
        found = json.loads(printed.out)
        assert list(found.pop("classes")) == CLASSES
        assert {f"test_{name}": value for name, value in found.items()} == result
    assert printed.err.startswith("204 images trained or chose this model")


def test_evaluate_matches_classes_by_name(study, tmp_path, write_images):
    write_images(tmp_path, {"new/2": 0, "new/10": 0, f"new/{CLASSES[2]}": 6})
    result, classes, _ = evaluate(study, tmp_path / "new")
    assert (result["accuracy"], list(classes.index)) == (1, CLASSES[2:])
    with pytest.raises(InputError, match="unknown class '100'; did you mean '10'"):
        evaluate(study, write_images(tmp_path / "other", {"100": 1}))


def test_evaluate_and_export_give_the_fair_figure_for_unbalanced_classes(tmp_path, write_images, capfd):
    data = load_images(photos := write_images(tmp_path / "photos", {"common": 60, "rare": 20}), 8)
    always_common = keras.layers.Dense(2, "softmax", kernel_initializer="zeros")
    record_study(folder := tmp_path / "study", photos, data)
    deliver_classifier(keras.Sequential([keras.Input(data.shape), keras.layers.Flatten(), always_common]), data, folder)
    models.evaluate(folder)
    printed = capfd.readouterr().out
    assert printed.startswith("Balanced accuracy 50.0% on 12 images") and "75.0% in plain accuracy" in printed
    models.export_model(folder, tmp_path / "saved")
    assert "Balanced accuracy goes from 50.00% to 50.00%" in capfd.readouterr().out


def test_a_model_that_carries_code_is_refused(study, photos, tmp_path):
    theirs, mark = shutil.copytree(study, tmp_path / "theirs"), str(tmp_path / "ran")
    layer = keras.layers.Lambda(lambda x: open(mark, "w").close() or x, output_shape=(16, 16, 3))  # noqa: PTH123
    keras.Sequential([keras.Input((16, 16, 3)), layer]).save(theirs / "best.keras")
    (tmp_path / "ran").unlink(missing_ok=True)
    with pytest.raises(InputError, match="Lambda"):
        predict(theirs, [photos / "2"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["saved_model", "model.onnx"])
def test_exports_agree_with_keras(delivered, tmp_path, name):
    folder, _, result = delivered
    before, after, notes = export(folder, tmp_path / "new" / name)
    assert (before.accuracy, after.accuracy, after.agreement, notes) == (*[result["test_accuracy"]] * 2, 1, [])
    assert (tmp_path / "new" / name).exists()


def test_litert_shrinks_with_precision(study, tmp_path):
    sizes = []
    for precision in "fp32", "fp16", "int8":
        _, after, _ = export(study, tmp_path / "model.tflite", precision)
        assert after.agreement > 0.9 and after.bytes == (tmp_path / "model.tflite").stat().st_size
        sizes.append(after.bytes)
    assert sizes[0] > 1.7 * sizes[1] and sizes[1] > sizes[2]


def test_without_the_images_export_works_quietly_and_says_what_it_cannot_measure(study, delivered, tmp_path, cli):
    moved = shutil.copytree(study, tmp_path / "moved", ignore=shutil.ignore_patterns("study.*"))
    record_study(moved, tmp_path / "gone", delivered[1])
    done = cli("export", moved, "a.tflite")
    assert done.stderr == f"Accuracy is not measured: {tmp_path / 'gone'}: no such folder or file\n"
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["model", "Keras", "LiteRT", "Wrote"]
    with pytest.raises(InputError, match="calibrated on the training images"):
        export(moved, tmp_path / "a.tflite", "int8")


def test_changed_images_are_not_taken_for_the_test_split(study, delivered, tmp_path, write_images):
    moved = shutil.copytree(study, tmp_path / "moved", ignore=shutil.ignore_patterns("study.*"))
    record_study(moved, write_images(tmp_path / "changed", dict.fromkeys(CLASSES, 4)), delivered[1])
    with pytest.raises(InputError, match=r"have changed .* --data"):
        evaluate(moved)


def test_bad_exports(study, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    for folder, target, precision, message in [
        (study, tmp_path / "a.onnx", "int8", "is for LiteRT"),
        (study, tmp_path / "a.tflite", "int4", "did you mean 'int8'"),
        (study, tmp_path / "a.onnx", "fp32", "`export` extra"),
        (study, study, "fp32", "other than a SavedModel"),
        (tmp_path, tmp_path / "a.tflite", "fp32", "no image classifier"),
    ]:
        with pytest.raises(InputError, match=message):
            export(folder, target, precision)
    assert not list(tmp_path.iterdir())


def test_predictions_that_were_corrected_into_labels_are_kept(study, photos, tmp_path):
    out, images = tmp_path / "out.csv", sorted((photos / "2").iterdir())
    models.predict(study, images[:1], out)
    models.predict(study, images[:2], out)
    out.write_text(labels := out.read_text().replace("class_1", "label"))
    with pytest.raises(InputError, match="--force"):  # before it looks for the images
        models.predict(study, [tmp_path / "gone"], out)
    assert out.read_text() == labels and len(labels.splitlines()) == 3
    models.predict(study, images[:1], out, force=True)
    assert len(pd.read_csv(out).class_1) == 1


@pytest.mark.parametrize("name", ["a.onnx", "a.tflite", "saved/saved_model.pb"])
def test_a_model_of_the_users_is_kept(study, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("theirs")
    with pytest.raises(InputError, match="--force"):
        export(study, tmp_path / name.partition("/")[0])
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["theirs"]


def test_a_saved_model_is_replaced_whole_or_not_at_all(study, tmp_path):
    (target := tmp_path / "saved").write_text("theirs")
    export(study, target, force=True)
    assert {str(file.relative_to(target)) for file in target.rglob("*.*")} == set(SAVED_MODEL_FILES)
    (target / "notes.txt").write_text("theirs")
    export(study, target)
    assert (target / "notes.txt").read_text() == "theirs"
    (target / "variables" / "variables.index").write_text("trained further")
    before = {file: file.read_bytes() for file in target.rglob("*.*")}
    with pytest.raises(InputError, match=r"variables\.index"):
        export(study, target)
    assert {file: file.read_bytes() for file in target.rglob("*.*")} == before


def test_model_targets():
    assert all(map(models.is_model_target, ["a.onnx", "a.TFLITE", "out/saved_model/"]))
    assert not any(map(models.is_model_target, ["trials.csv", "sqlite:///optuna.db", "postgresql://db/studies"]))


def test_the_selu_for_int8_is_the_same_function():
    model = _with_quantisable_selu(keras.Sequential([keras.Sequential([keras.layers.Activation("selu")])]))
    x = np.linspace(-8, 8, 33, dtype=np.float32)[None]
    assert model.layers[0].layers[0].activation is not keras.activations.selu
    assert model(x).numpy() == pytest.approx(keras.activations.selu(x).numpy(), abs=1e-5)
