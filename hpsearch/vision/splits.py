"""Making the splits that the user did not."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hpsearch.vision.listing import SPLITS, some_of

HELD_OUT_SHARE = 0.15


@dataclass(slots=True)
class Example:
    name: str
    label: str
    split: str
    content_hash: int
    pixel_hash: int


def complete_splits(examples: Sequence[Example]) -> list[str]:
    """Move a share of each class's training examples into each missing split, and return notes for the user.

    Identical images move together. Content hashes stand in for a seeded shuffle, so file names do not matter.
    """
    copies: defaultdict[int, list[Example]] = defaultdict(list)
    for example in sorted(examples, key=lambda example: (example.content_hash, example.label)):
        copies[example.pixel_hash].append(example)
    given = {example.split for example in examples}
    missing = [split for split in SPLITS[1:] if split not in given]
    movable: dict[str, list[list[Example]]] = {example.label: [] for example in examples}
    straddling, contradictory = [], []
    for group in copies.values():
        by_split, by_label = {one.split: one.name for one in group}, {one.label: one.name for one in group}
        if len(by_split) > 1:
            straddling.append(" = ".join(by_split.values()))
        if len(by_label) > 1:
            contradictory.append(" = ".join(by_label.values()))
        if list(by_split) == ["train"] and len(by_label) == 1:
            movable[group[0].label].append(group)
    for groups in movable.values():
        _hold_out(groups, missing)

    tiny = [label for label, groups in movable.items() if missing and len(groups) <= len(missing)]
    findings = {
        "Identical images in more than one of your splits, which flatters the scores": straddling,
        "Identical images with different labels": contradictory,
        "Classes with too few different images to appear in every split": tiny,
    }
    return [f"{what} ({len(names):,}): {some_of(names, 5)}" for what, names in findings.items() if names]


def _hold_out(groups: list[list[Example]], splits: list[str]) -> None:
    share = max(1, round(HELD_OUT_SHARE * len(groups)))
    spare = groups[:-1]  # training keeps at least one
    for split in splits:
        # From opposite ends, so that a few more files move few images from one split to another.
        taken, spare = (spare[:share], spare[share:]) if split == "val" else (spare[-share:], spare[:-share])
        for group in taken:
            for example in group:
                example.split = split
