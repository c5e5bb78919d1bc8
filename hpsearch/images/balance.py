"""Class imbalance: class weights for the loss, and balanced accuracy."""

import numpy as np

BALANCED_METRIC = "val_balanced_accuracy"
UNBALANCED_FROM = 2  # the `imbalance` from which a split counts as unbalanced


def class_sizes(labels: np.ndarray) -> np.ndarray:
    """The number of images in each class that occurs."""
    return np.unique(labels, return_counts=True)[1]


def imbalance(labels: np.ndarray) -> float:
    """The commonest class's size over the rarest's."""
    sizes = class_sizes(labels)
    return float(sizes.max() / sizes.min())


def recalls(hits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The recall of each class that occurs. `hits` says for each image whether it was classified correctly."""
    return np.bincount(labels, hits)[np.unique(labels)] / class_sizes(labels)


def balanced_accuracy(hits: np.ndarray, labels: np.ndarray) -> float:
    return float(recalls(hits, labels).mean())


def class_weights(labels: np.ndarray, metric: str | None) -> np.ndarray:
    """scikit-learn's `class_weight="balanced"` if the metric is balanced accuracy, and otherwise ones."""
    sizes = class_sizes(labels)
    return (sizes.mean() / sizes if metric == BALANCED_METRIC else np.ones(len(sizes))).astype(np.float32)
