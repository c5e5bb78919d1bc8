"""Holds out the splits that the user did not give: stratified by class, with near-copies kept together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hpsearch.images.copies import Copies
from hpsearch.images.listing import SPLITS, some_of

HELD_OUT_SHARE = 0.15
MAX_SHARE = 0.4  # the most of a class that one group may hold out, when no smaller group is left


@dataclass(slots=True)
class Example:
    name: str
    label: str
    split: str
    content_hash: int


@dataclass(slots=True, eq=False)
class _Group:
    examples: list[Example]
    pictures: int  # identical images count once


def complete_splits(examples: Sequence[Example], copies: Copies) -> list[str]:
    """Move a share of each class's training examples into each missing split, and return notes for the user.

    Near-copies move together. Content hashes stand in for a seeded shuffle, so file names do not matter.
    """
    by_group: defaultdict[int, list[int]] = defaultdict(list)
    for row in sorted(range(len(examples)), key=lambda row: (examples[row].content_hash, examples[row].label)):
        by_group[copies.groups[row]].append(row)
    given = {example.split for example in examples}
    missing = [split for split in SPLITS[1:] if split not in given]
    class_sizes = Counter(example.label for example in examples)
    movable: dict[str, list[_Group]] = {label: [] for label in class_sizes}
    straddling, contradictory = [], []
    for rows in by_group.values():
        group = [examples[row] for row in rows]
        by_split, by_label = {one.split: one.name for one in group}, {one.label: one.name for one in group}
        if len(by_split) > 1:
            straddling.append(" = ".join(by_split.values()))
        if len(by_label) > 1:
            contradictory.append(" = ".join(by_label.values()))
        # One picture with two labels has no right answer. Its mirror image, say, may truly be of another class.
        pictures = len(set(copies.pictures[rows]))
        if list(by_split) == ["train"] and (len(by_label) == 1 or pictures > 1):
            rarest = min(by_label, key=lambda label: (class_sizes[label], label))
            movable[rarest].append(_Group(group, pictures))
    for groups in movable.values():
        _hold_out(groups, missing)
    _keep_classes_in_training(group.examples for groups in movable.values() for group in groups)

    present = {(example.label, example.split) for example in examples}
    tiny = [label for label in movable if any((label, split) not in present for split in missing)]
    cut = [(examples[one], examples[other]) for one, other in [*copies.cuts, *copies.look_alikes]]
    findings = {
        "Copies or near-copies in more than one of your splits, which flatters the scores": straddling,
        "Copies or near-copies with different labels": contradictory,
        "Look-alikes in two splits, from groups too large and loose to keep together, which may flatter the scores": [
            f"{one.name} = {other.name}" for one, other in cut if one.split != other.split
        ],
        "Classes with too few different images to appear in every split": tiny,
    }
    return [f"{what} ({len(names):,}): {some_of(names, 5)}" for what, names in findings.items() if names]


def _hold_out(groups: list[_Group], splits: list[str]) -> None:
    images = sum(len(group.examples) for group in groups)
    room = 1.5 * HELD_OUT_SHARE * images + 1  # a larger group would decide its class's score alone
    small = sum(group.pictures for group in groups if len(group.examples) <= room)
    share = max(1, min(round(HELD_OUT_SHARE * sum(group.pictures for group in groups)), small // 3))
    # Training keeps at least one group: the largest, if it exceeds `room`, or else the last.
    kept = max(reversed(groups), key=lambda group: max(len(group.examples), room), default=None)
    spare = [group for group in groups if group is not kept]
    for split in splits:
        # From opposite ends, so that a few more files move few images from one split to another.
        taken = _fill(spare if split == "val" else spare[::-1], share, room)
        if not taken:
            possible = [group for group in spare if group.pictures == 1 or len(group.examples) <= MAX_SHARE * images]
            taken = sorted(possible, key=lambda group: len(group.examples))[:1]
        for group in taken:
            for example in group.examples:
                example.split = split
        spare = [group for group in spare if group.examples[0].split == "train"]


def _fill(groups: list[_Group], pictures: int, room: float) -> list[_Group]:
    """Greedily take each group that brings the total no farther from `pictures`, within a limit of `room` images."""
    taken = []
    for group in groups:
        if group.pictures <= 2 * pictures and len(group.examples) <= room:
            taken.append(group)
            pictures, room = pictures - group.pictures, room - len(group.examples)
    return taken


def _keep_classes_in_training(movable: Iterable[list[Example]]) -> None:
    """A class whose images are all near-copies of another's may have been held out with them."""
    groups = sorted(movable, key=lambda group: (group[0].split != "train", group[0].content_hash))
    trained: set[str] = set()
    for group in groups:
        if not trained.issuperset(labels := {example.label for example in group}):
            trained |= labels
            for example in group:
                example.split = "train"
