"""A classifier's scores in words, led by balanced accuracy if the classes are unbalanced."""

from collections.abc import Mapping
from typing import NamedTuple

from hpsearch.images.balance import UNBALANCED_FROM

# As from `models.classifier.scores`, with or without the prefix test_. Older studies have plain accuracy only.
Scores = Mapping[str, float]


class ScoreText(NamedTuple):
    name: str
    value: str
    interval: str


def headline_score(scores: Scores) -> ScoreText:
    scores = _unprefixed(scores)
    return _figure(scores, "balanced_accuracy" if _unbalanced(scores) else "accuracy")


def summary_lines(scores: Scores, images: str) -> list[str]:
    """For the terminal. `images` says which were scored, as in "60 unseen images"."""
    name, value, interval = headline_score(scores)
    return [f"Test {name}: {value} on {images} ({interval})", *context_sentences(scores)]


def finding(scores: Scores, images: str) -> str:
    """For a report."""
    name, value, interval = headline_score(scores)
    return " ".join([f"On {images}, its {name} is {value} ({interval}).", *context_sentences(scores)])


def context_sentences(scores: Scores) -> list[str]:
    """What puts the headline score in context: the majority-class baseline, and any imbalance."""
    scores = _unprefixed(scores)
    if "baseline_accuracy" not in scores:
        return []
    baseline = f"Always naming the commonest class scores {scores['baseline_accuracy']:.1%}"
    if not _unbalanced(scores):
        return [f"{baseline}."]
    _, value, interval = _figure(scores, "accuracy")
    return [
        f"The classes are unbalanced, so each counts equally in that figure. Plain accuracy is {value} ({interval}).",
        f"{baseline} in plain accuracy, and {scores['baseline_balanced_accuracy']:.1%} in balanced accuracy.",
    ]


def _unprefixed(scores: Scores) -> Scores:
    return {name.removeprefix("test_"): value for name, value in scores.items()}


def _unbalanced(scores: Scores) -> bool:
    return scores.get("imbalance", 1) >= UNBALANCED_FROM


def _figure(scores: Scores, key: str) -> ScoreText:
    interval = f"95% interval {scores[f'{key}_low']:.1%} to {scores[f'{key}_high']:.1%}"
    return ScoreText(key.replace("_", " "), f"{scores[key]:.1%}", interval)
