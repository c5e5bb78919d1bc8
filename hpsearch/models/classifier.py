"""A trained image classifier, as it is kept in a study's folder."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpsearch.errors import InputError
from hpsearch.images.balance import class_sizes, imbalance, recalls

if TYPE_CHECKING:
    import keras

    from hpsearch.images.data import ImageData

MODEL_FILE = "best.keras"
PREDICTIONS_FILE = "predictions.npz"
SEEN_FILE = "seen.npy"  # hashes of the training and validation images; not signatures, which would reveal them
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

    @classmethod
    def of(cls, data: "ImageData", outputs: np.ndarray) -> "Classifier":
        """`outputs` are the network's on some images. They count as logits if any lies outside 0 to 1."""
        logits = bool((outputs < 0).any() or (outputs > 1.01).any())  # half precision can round a little past 1
        return cls(data.classes, data.size, data.channels, logits)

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


def network_of(model: "keras.Model") -> Network:
    """On TensorFlow, calling a model directly is quicker than tracing it; on JAX, each op would be compiled."""
    import keras

    return partial(model, training=False) if keras.backend.backend() == "tensorflow" else model.predict_on_batch


def run(network: Network, images: np.ndarray) -> np.ndarray:
    """The network's outputs, a batch at a time."""
    step = int(np.clip(2**20 // (images.shape[1] * images.shape[2]), 1, 256))
    batches = (np.asarray(images[start : start + step], np.float32) for start in range(0, len(images), step))
    return np.concatenate([np.asarray(network(batch), np.float32).reshape(len(batch), -1) for batch in batches])


def ranked(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's TOP likeliest classes, and their probabilities."""
    top = np.argsort(-probabilities, axis=1, kind="stable")[:, :TOP]
    return top, np.take_along_axis(probabilities, top, axis=1)


def scores(top_classes: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Plain and balanced accuracy, their 95% intervals, and the baseline of always predicting the majority class."""
    hits, sizes = top_classes == labels[:, None], class_sizes(labels)
    accuracy, by_class = hits[:, 0].mean(), recalls(hits[:, 0], labels)
    low, high = _wilson(accuracy, len(labels))
    balanced_low, balanced_high = _balanced_interval(by_class, sizes)
    found = {
        "accuracy": accuracy,
        "accuracy_low": low,
        "accuracy_high": high,
        "top5_accuracy": hits.any(axis=1).mean(),
        "balanced_accuracy": by_class.mean(),
        "balanced_accuracy_low": balanced_low,
        "balanced_accuracy_high": balanced_high,
        "baseline_accuracy": sizes.max() / len(labels),
        "baseline_balanced_accuracy": 1 / len(sizes),
        "imbalance": imbalance(labels),
    }
    return {name: float(value) for name, value in found.items()} | {"images": len(labels)}


def _wilson(share: Any, n: Any) -> tuple[Any, Any]:
    """Wilson's 95% score interval for a proportion in a sample of `n`. Both may be arrays."""
    z = 1.959964
    centre = (share * n + z**2 / 2) / (n + z**2)
    half_width = z * np.sqrt(share * (1 - share) * n + z**2 / 4) / (n + z**2)
    return np.where(share > 0, centre - half_width, 0), np.where(share < 1, centre + half_width, 1)


def _balanced_interval(by_class: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """The union of two intervals for balanced accuracy, since each alone is too narrow in some cases.

    The classes' own Wilson margins, added in quadrature (MOVER), fail with many tiny classes. Wilson's at the effective
    sample size (Kish) fails where the one rare class is also the hard one.
    """
    mean, classes = by_class.mean(), len(sizes)
    below, above = (np.linalg.norm(end - by_class) / classes for end in _wilson(by_class, sizes))
    low, high = _wilson(mean, classes**2 / np.sum(1 / sizes))
    return min(mean - below, low), max(mean + above, high)
