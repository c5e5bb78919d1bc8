"""Rare classes get their weight in training and in scores."""

import keras
import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.class_weight import compute_class_weight

from hpsearch.analysis.score_wording import summary_lines
from hpsearch.images.balance import BALANCED_METRIC, class_weights
from hpsearch.images.data import load_images
from hpsearch.models.builtin.objective import BuiltinObjective
from hpsearch.models.builtin.space import default_metric
from hpsearch.models.classifier import scores
from hpsearch.models.keras_objective import KerasObjective
from hpsearch.objectives.protocol import Resources, Setup

SMALL = {"filters": 4, "dense": 16, "batch_size": 32}


def images_of(file, *splits):
    """Classes that overlap in their one feature, brightness. Each split is the sizes of its classes."""
    random, arrays = np.random.default_rng(0), {}
    for name, sizes in zip(("train", "val", "test"), splits, strict=False):
        labels = np.repeat(np.arange(len(sizes)), sizes)
        pixels = random.normal(100 + 20 * labels, 10)[:, None, None] + random.normal(0, 1, (len(labels), 8, 8))
        arrays |= {f"x_{name}": pixels.clip(0, 255).astype(np.uint8), f"y_{name}": labels}
    np.savez(file, **arrays)
    return load_images(file, 8)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return images_of(tmp_path_factory.mktemp("unbalanced") / "images.npz", (380, 20), (190, 10), (380, 20))


def linear(config, data, kind=keras.Sequential):
    layers = [keras.layers.Rescaling(1 / 20, -5), keras.layers.GlobalAveragePooling2D()]
    dense = keras.layers.Dense(config["units"], kernel_initializer="zeros")
    model = kind([keras.Input(data.shape), *layers, dense])
    loss = keras.losses.CategoricalCrossentropy if config["units"] == 2 else keras.losses.BinaryCrossentropy
    model.compile(keras.optimizers.SGD(0.1), loss(from_logits=True))
    return model


@pytest.mark.parametrize("config", [SMALL, {"units": 1}, {"units": 2}], ids=["vgg", "one unit", "two units"])
def test_the_rare_class_is_learnt_only_under_the_balanced_metric(data, tmp_path, config):
    objective = KerasObjective(linear, data) if "units" in config else BuiltinObjective(data)
    objective.prepare(Resources())
    tested = {}
    for metric in "val_accuracy", BALANCED_METRIC:
        trial = objective.start(Setup(config, 0, 3, metric))
        last = [trial.step() for _ in range(3)][-1]
        tested[metric] = objective.deliver(config, trial.snapshot(), tmp_path)["test_balanced_accuracy"]
    assert tested["val_accuracy"] + 0.1 < tested[BALANCED_METRIC] > 0.7

    images, labels = data.split("val")
    outputs = keras.saving.load_model(tmp_path / "best.keras")(np.float32(images)).numpy()
    guesses = outputs.argmax(axis=1) if outputs.shape[1] == 2 else outputs[:, 0] > 0
    assert last[BALANCED_METRIC] == pytest.approx(balanced_accuracy_score(labels, guesses))


def test_a_model_with_its_own_train_step_gets_no_sample_weights(data):
    class Own(keras.Sequential):
        def train_step(self, batch):
            images, labels = batch
            return super().train_step((images, labels))

    objective = KerasObjective(lambda config, data: linear(config, data, Own), data)
    objective.prepare(Resources())
    assert objective.start(Setup({"units": 2, "batch_size": 400}, 0, 1, BALANCED_METRIC)).step()[BALANCED_METRIC] == 0.5


def test_class_weights_are_scikit_learns():
    labels = np.repeat([2, 0, 1], [50, 1, 7])
    expected = compute_class_weight("balanced", classes=np.arange(3), y=labels)
    assert class_weights(labels, BALANCED_METRIC) == pytest.approx(expected)
    assert list(class_weights(labels, "val_accuracy")) == [1, 1, 1]


@pytest.mark.parametrize(
    ("sizes", "metric"), [((10, 10), "val_accuracy"), ((19, 10), "val_accuracy"), ((15, 20, 10), BALANCED_METRIC)]
)
def test_the_default_metric_follows_the_training_classes(tmp_path, sizes, metric):
    even = (3,) * len(sizes)
    assert default_metric(images_of(tmp_path / "images.npz", sizes, even, even)) == metric


def scored(right, sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    hits = np.concatenate([np.arange(size) < count for count, size in zip(right, sizes, strict=True)])
    return scores(np.where(hits, labels, labels + 1)[:, None], labels)


def test_a_model_that_never_names_the_rare_class_scores_no_better_than_the_baseline():
    found = scored((57, 0, 0), (57, 0, 3))
    assert (found["balanced_accuracy"], found["baseline_balanced_accuracy"]) == (0.5, 0.5)
    assert (found["accuracy"], found["baseline_accuracy"]) == (0.95, 0.95)
    first, plain, baseline = summary_lines(found, "60 images")
    assert first.startswith("Test balanced accuracy: 50.0% on 60 images") and "95.0%" in plain
    assert "50.0%" in baseline and "95.0%" in baseline


def test_balanced_classes_and_older_scores_lead_with_accuracy():
    found = {f"test_{name}": value for name, value in scored((24, 18), (30, 20)).items()}
    first = "Test accuracy: 84.0% on 50 images (95% interval 71.5% to 91.7%)"
    assert summary_lines(found, "50 images") == [first, "Always naming the commonest class scores 60.0%."]
    older = {name: value for name, value in found.items() if name.startswith("test_accuracy")}
    assert summary_lines(older, "50 images") == [first]


def test_with_one_class_the_balanced_interval_is_wilsons():
    found = scored([37], [50])
    expected = binomtest(37, 50).proportion_ci(method="wilson")
    assert (found["balanced_accuracy_low"], found["balanced_accuracy_high"]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("sizes", "truth"),
    [((57, 3), (0.98, 0.7)), ((60, *[2] * 50), (0.9, *[0.5] * 50)), ((*[100] * 9, 5), (*[0.97] * 9, 0.5))],
    ids=["one rare class", "many tiny classes", "one rare and hard class"],
)
def test_the_balanced_interval_holds_the_truth(sizes, truth):
    draws = [scored(right, sizes) for right in np.random.default_rng(0).binomial(sizes, truth, (400, len(sizes)))]
    held = [found["balanced_accuracy_low"] <= np.mean(truth) <= found["balanced_accuracy_high"] for found in draws]
    assert np.mean(held) > 0.92
    assert np.mean([found["balanced_accuracy_high"] - found["balanced_accuracy_low"] for found in draws]) < 0.5
