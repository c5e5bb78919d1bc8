"""A trained image classifier, as it is kept in a study's folder."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpsearch.errors import InputError

MODEL_FILE = "best.keras"
PREDICTIONS_FILE = "predictions.npz"
SEEN_FILE = "seen.npy"  # hashes of the images that trained or chose the model
TOP = 5

Network = Callable[[np.ndarray], Any]  # from float32 pixels [n, size, size, channels] to outputs [n, units]


@dataclass(frozen=True)
class Classifier:
    """What must be known, beside the network, to use it."""

    classes: list[str]
    image_size: int
    channels: int
    logits: bool = False

    @classmethod
    def open(cls, folder: Path) -> "Classifier":
        if not (folder / "model.json").is_file():
            raise InputError(f"{folder}: holds no image classifier; a search on images leaves one when it ends")
        try:
            classes, about = (json.loads((folder / name).read_bytes()) for name in ("classes.json", "model.json"))
            return cls(classes, **about)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"{folder}: cannot read classes.json or model.json: {error}") from None

    def save(self, folder: Path) -> None:
        about = asdict(self)
        (folder / "classes.json").write_text(json.dumps(about.pop("classes"), ensure_ascii=False), encoding="utf-8")
        (folder / "model.json").write_text(json.dumps(about))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.image_size, self.image_size, self.channels

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """[n, classes], also from logits, and from the single unit of a two-class network."""
        if outputs.shape[1] == 1:
            outputs = np.hstack([np.zeros_like(outputs) if self.logits else 1 - outputs, outputs])
        if not self.logits:
            return outputs
        powers = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)


def run(network: Network, images: np.ndarray) -> np.ndarray:
    """The network's outputs, a batch at a time. Calling a Keras model spares the tracing that its `predict` does."""
    step = int(np.clip(2**20 // (images.shape[1] * images.shape[2]), 1, 256))
    batches = (np.asarray(images[start : start + step], np.float32) for start in range(0, len(images), step))
    return np.concatenate([np.asarray(network(batch), np.float32).reshape(len(batch), -1) for batch in batches])


def ranked(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's likeliest classes, and their probabilities."""
    top = np.argsort(-probabilities, axis=1, kind="stable")[:, :TOP]
    return top, np.take_along_axis(probabilities, top, axis=1)


def scores(top_classes: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Accuracy with its 95% Wilson interval, and top-5 accuracy."""
    hits, n, z = top_classes == labels[:, None], len(labels), 1.959964
    right = int(hits[:, 0].sum())
    centre = (right + z**2 / 2) / (n + z**2)
    reach = z * math.sqrt(right * (n - right) / n + z**2 / 4) / (n + z**2)
    return {
        "accuracy": right / n,
        "accuracy_low": max(0.0, centre - reach) if right else 0.0,
        "accuracy_high": min(1.0, centre + reach) if right < n else 1.0,
        "top5_accuracy": float(hits.any(axis=1).mean()),
        "images": n,
    }
