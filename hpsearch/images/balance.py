"""Giving rare classes their weight: in a training's loss, and in its scores."""

import numpy as np

BALANCED_METRIC = "val_balanced_accuracy"
UNBALANCED_FROM = 2  # times as many images in the commonest class as in the rarest


def class_sizes(labels: np.ndarray) -> np.ndarray:
    """Of the classes that occur."""
    return np.unique(labels, return_counts=True)[1]


def imbalance(labels: np.ndarray) -> float:
    sizes = class_sizes(labels)
    return float(sizes.max() / sizes.min())


def recalls(hits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each class that occurs, the share of its images that were named rightly."""
    return np.bincount(labels, hits)[np.unique(labels)] / class_sizes(labels)


def balanced_accuracy(hits: np.ndarray, labels: np.ndarray) -> float:
    return float(recalls(hits, labels).mean())


def class_weights(labels: np.ndarray, metric: str | None) -> np.ndarray:
    """For the training loss. Under the balanced metric all classes weigh the same in total, and images 1 on average."""
    sizes = class_sizes(labels)
    return (sizes.mean() / sizes if metric == BALANCED_METRIC else np.ones(len(sizes))).astype(np.float32)
