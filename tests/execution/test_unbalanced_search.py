"""A default search on 380 images of one class and 20 of another, through the command."""

import json

import numpy as np
from PIL import Image

from hpsearch.api.plan import read_plan


def test_a_rare_class_is_learnt_and_reported_fairly(cli, tmp_path):
    random = np.random.default_rng(0)
    for name, count, stripe in ("common", 380, 0), ("rare", 20, 60):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(count):
            pixels = random.integers(0, 120, (8, 8), np.uint8)
            pixels[::2] += stripe
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{number}.png")
    (file := tmp_path / "study.yaml").write_text("{data: photos, image_size: 8, epochs: 8, budget: 1, finalists: 0}")
    assert read_plan(file, {"metric": "val_accuracy"}).settings.metric == "val_accuracy"

    said = cli("run", file, "--workers", 0, "--out", "study").stdout
    status = json.loads(cli("status", "study", "--json").stdout)
    assert (status["metric"], status["test_baseline_accuracy"]) == ("val_balanced_accuracy", 0.95)
    assert status["test_balanced_accuracy"] > 0.8 and status["test_accuracy"] > 0.8
    fair = f"{status['test_balanced_accuracy']:.1%}"
    assert said.splitlines()[0].endswith("280 train, 60 val, 60 test")
    assert f"Test balanced accuracy: {fair}" in said and "commonest class scores 95.0%" in said
    page = (tmp_path / "study" / "report.html").read_text()
    assert f"its balanced accuracy is {fair}" in page and "test balanced accuracy" in page
