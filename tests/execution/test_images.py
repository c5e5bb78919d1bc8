"""From a folder of images to a model, through the command."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from hpsearch import Study
from hpsearch.images.data import load_images

PLAIN_KERAS = """
import sys, keras, numpy as np
sys.modules["hpsearch"] = None
images, labels = np.load("val.npz").values()
probabilities = keras.saving.load_model("study/best.keras").predict(images, verbose=0)
print(keras.losses.sparse_categorical_crossentropy(labels, probabilities).numpy().mean())
"""


def test_a_search_over_images_delivers_its_best_epoch_and_can_be_extended(cli, tmp_path):
    rng = np.random.default_rng(0)
    for shade, name in enumerate(["10", "2", "çiçek"]):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(40):
            pixels = rng.integers(0, 150, (16, 16, 3), np.uint8) + 50 * shade
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{number}.png")
    (tmp_path / "study.yaml").write_text(
        "{data: photos, image_size: 16, metric: val_loss, strategy: asha, epochs: 6, finalists: 0,"
        " parameters: {filters: 8, batch_size: 16, learning_rate: {min: 1e-4, max: 1e-2, log: true}}}"
    )
    done = cli("run", "study.yaml", "--budget", 3, "--out", "study")
    assert done.stderr == ""
    before = Study.open(tmp_path / "study")
    assert before.history.spent == 18
    assert any(first_epoch > 1 for _, first_epoch, *_ in before.job_rows())

    assert "Test accuracy" in cli("resume", "study", "--budget", 5).stdout
    after = Study.open(tmp_path / "study")
    assert after.epoch_rows()[:18] == before.epoch_rows()
    assert after.history.spent == sum(trial.reached for trial in after.trials) == 30
    status = json.loads(cli("status", "study", "--json").stdout)
    assert status["test_accuracy"] > 0.8
    assert status["worker_seconds"]["steps"] > 0
    assert json.loads((tmp_path / "study" / "classes.json").read_text()) == ["2", "10", "çiçek"]

    np.savez(tmp_path / "val.npz", *load_images(tmp_path / "photos", 16).split("val"))
    plain = subprocess.run([sys.executable, "-c", PLAIN_KERAS], cwd=tmp_path, capture_output=True, check=True)
    assert float(plain.stdout) == pytest.approx(after.best.value, rel=1e-3)

    written = (tmp_path / "study" / "best.keras").stat().st_mtime_ns
    cli("resume", "study")
    assert (tmp_path / "study" / "best.keras").stat().st_mtime_ns == written
