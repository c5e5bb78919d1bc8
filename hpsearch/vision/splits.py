"""Making the splits that the user did not."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from hpsearch.vision.copies import Copies
from hpsearch.vision.listing import SPLITS, some_of

HELD_OUT_SHARE = 0.15


@dataclass(slots=True)
class Example:
    name: str
    label: str
    split: str
    content_hash: int


def complete_splits(examples: Sequence[Example], copies: Copies) -> list[str]:
    """Move a share of each class's training examples into each missing split, and return notes for the user.

    Near-copies move together. Content hashes stand in for a seeded shuffle, so file names do not matter.
    """
    by_group: defaultdict[int, list[int]] = defaultdict(list)
    for row in sorted(range(len(examples)), key=lambda row: (examples[row].content_hash, examples[row].label)):
        by_group[copies.groups[row]].append(row)
    given = {example.split for example in examples}
    missing = [split for split in SPLITS[1:] if split not in given]
    movable: dict[str, list[list[Example]]] = {example.label: [] for example in examples}
    straddling, contradictory = [], []
    for rows in by_group.values():
        group = [examples[row] for row in rows]
        by_split, by_label = {one.split: one.name for one in group}, {one.label: one.name for one in group}
        if len(by_split) > 1:
            straddling.append(" = ".join(by_split.values()))
        if len(by_label) > 1:
            contradictory.append(" = ".join(by_label.values()))
        # One picture with two labels has no right answer. Its mirror image, say, may truly be of another class.
        if list(by_split) == ["train"] and (len(by_label) == 1 or len(set(copies.pictures[rows])) > 1):
            movable[Counter(one.label for one in group).most_common(1)[0][0]].append(group)
    for groups in movable.values():
        _hold_out(_without_giants(groups), missing)
    _keep_classes_in_training(group for groups in movable.values() for group in groups)

    present = {(example.label, example.split) for example in examples}
    tiny = [label for label in movable if any((label, split) not in present for split in missing)]
    cut = [(examples[one], examples[other]) for one, other in copies.cuts]
    findings = {
        "Copies or near-copies in more than one of your splits, which flatters the scores": straddling,
        "Copies or near-copies with different labels": contradictory,
        "Look-alikes in two splits, from groups too large and loose to keep together, which may flatter the scores": [
            f"{one.name} = {other.name}" for one, other in cut if one.split != other.split
        ],
        "Classes with too few different images to appear in every split": tiny,
    }
    return [f"{what} ({len(names):,}): {some_of(names, 5)}" for what, names in findings.items() if names]


def _without_giants(groups: list[list[Example]]) -> list[list[Example]]:
    """Held out, a group that dwarfs the others would decide its class's score alone."""
    sizes = [len(group) for group in groups] or [0]
    largest = max(10 * median(sizes), HELD_OUT_SHARE / 3 * sum(sizes))
    return [group for group in groups if len(group) <= largest]


def _hold_out(groups: list[list[Example]], splits: list[str]) -> None:
    share = max(1, round(HELD_OUT_SHARE * len(groups)))
    spare = groups[:-1]  # training keeps at least one
    for split in splits:
        # From opposite ends, so that a few more files move few images from one split to another.
        taken, spare = (spare[:share], spare[share:]) if split == "val" else (spare[-share:], spare[:-share])
        for group in taken:
            for example in group:
                example.split = split


def _keep_classes_in_training(movable: Iterable[list[Example]]) -> None:
    """A class whose images are all near-copies of another's may have been held out with them."""
    groups = sorted(movable, key=lambda group: (group[0].split != "train", group[0].content_hash))
    trained: set[str] = set()
    for group in groups:
        if not trained.issuperset(labels := {example.label for example in group}):
            trained |= labels
            for example in group:
                example.split = "train"
