"""Recognising the splits that the user made: by their names, and among the folders above each image."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from hpsearch.errors import InputError

_USUAL = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing", "tests", "testset"), "test"),
}
_SPELLINGS = _USUAL | {
    **dict.fromkeys(("trn", "trainval"), "train"),
    "evaluation": "val",
    **dict.fromkeys(("tst", "holdout", "heldout"), "test"),
}
_FILLER = "(?:is|for|data|sets?|split|images?|imgs?|pics|photos|files|samples|public|private)"
_WORD = re.compile(f"{_FILLER}*({'|'.join(_SPELLINGS)}){_FILLER}*")


@lru_cache(maxsize=1024)
def split_named(name: str) -> str | None:
    """The split that a word in a name stands for, as in `Train`, `seg_test`, `TrainData` or `testset`."""
    words = re.findall("[a-z]+", name.lower()) + re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    splits = {only_split_named(word) for word in [*words, name]} - {None}
    return splits.pop() if len(splits) == 1 else None


def only_split_named(name: str) -> str | None:
    """Like `split_named`, but only for a name that means nothing else, unlike `test_tube`, `bullet train` or `dev2`."""
    match = _WORD.fullmatch(re.sub(r"[\W_]", "", name.lower()))
    return _SPELLINGS[match[1]] if match else None


def splits_named(names: Iterable[str]) -> dict[str, str]:
    """The split of each name that has one. Beside a validation split and no test split, `evaluation` is for testing."""
    splits = {name: split for name in names if (split := split_named(name))}
    last = [name for name in splits if "evaluation" in name.lower()]
    others = {split for name, split in splits.items() if name not in last}
    return splits | dict.fromkeys(last, "test") if "val" in others and "test" not in others else splits


def has_usual_word(name: str) -> bool:
    """Whether a common word for a split stands alone in the name: in `test_set`, but not `TrainOld` or `holdout`."""
    return not _USUAL.keys().isdisjoint(re.findall("[a-z]+", name.lower()))


def splits_in_paths(place: object, labels: Sequence[str], folders: Sequence[Sequence[str]]) -> list[str] | None:
    """Each image's split, if a train/ and a val/ or test/ divide the classes. `folders` is each image's path.

    A folder that holds the whole of a class may be that class's own name, so it is evidence of nothing.
    """
    paths: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for label, path in zip(labels, folders, strict=True):
        paths[label].add(tuple(path))
    dividers: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)  # for each class, folders by depth and name
    for label, own in paths.items():
        shared = next((depth for depth, names in enumerate(zip(*own, strict=False)) if len(set(names)) > 1), None)
        for path in own:
            below = list(enumerate(path))[min(map(len, own)) if shared is None else shared :]
            dividers[label].update([(depth, name) for depth, name in below if split_named(name)][:1])
    every = set().union(*dividers.values())
    held_out = [(label, name) for label, own in dividers.items() for _, name in own if split_named(name) != "train"]
    trained = {label for label, own in dividers.items() for _, name in own if split_named(name) == "train"}
    # `test_tube/` may be a kind of thing, unless it is beside a `train/` or comes in several classes.
    uses = Counter(name for _, name in held_out)
    held_out = [
        (label, name) for label, name in held_out if only_split_named(name) or label in trained or uses[name] > 1
    ]
    if not held_out or not trained:
        return None
    label, name = min(held_out)
    if label not in trained and all(other == label for other, _ in held_out):
        raise InputError(
            f"{place}: {name}/ looks like a split, but divides only the class {label!r}; "
            "split every class the same way, or rename the folder"
        )
    names = (next((name for depth, name in enumerate(path) if (depth, name) in every), "") for path in folders)
    splits = splits_named(name for _, name in every)
    return [splits.get(name, "train") for name in names]
