"""Saves an image study's winning model, and scores it once on the test split."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from hpsearch.images.data import ImageData
from hpsearch.images.decoding import pixel_hash
from hpsearch.models.classifier import (
    MODEL_FILE,
    PREDICTIONS_FILE,
    SEEN_FILE,
    Classifier,
    network_of,
    ranked,
    run,
    scores,
)

if TYPE_CHECKING:
    import keras

SAMPLES, SAMPLE_SIZE = 24, 96


def deliver_classifier(model: "keras.Model", data: ImageData, folder: Path) -> dict[str, float]:
    """`model` takes pixels from 0 to 255 and gives probabilities or logits."""
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / MODEL_FILE)
    images, labels = data.split("test")
    outputs = run(network_of(model), images)
    classifier = Classifier.of(data, outputs)
    classifier.save(folder)
    seen = (image for name in ("train", "val") for image in data.split(name)[0])
    np.save(folder / SEEN_FILE, np.array([pixel_hash(image) for image in seen], np.uint64))

    top_classes, top_probabilities = ranked(classifier.probabilities(outputs))
    rows = _sample_rows(top_classes[:, 0] != labels, top_probabilities[:, 0])
    np.savez(
        folder / PREDICTIONS_FILE,
        classes=np.array(data.classes),
        labels=labels,
        top_classes=top_classes.astype(np.int32),
        top_probabilities=top_probabilities,
        sample_rows=rows,
        sample_images=np.stack([_thumbnail(images[row]) for row in rows]),
    )
    return {f"test_{name}": value for name, value in scores(top_classes, labels).items()}


def _sample_rows(wrong: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """The most confident mistakes, then others at random."""
    surest_first = np.argsort(-confidence, kind="stable")
    mistakes = surest_first[wrong[surest_first]][: SAMPLES // 2]
    others = np.random.default_rng(0).permutation(np.setdiff1d(surest_first, mistakes))
    return np.concatenate([mistakes, others])[:SAMPLES]


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((SAMPLE_SIZE, SAMPLE_SIZE))
    return np.atleast_3d(np.asarray(image))
