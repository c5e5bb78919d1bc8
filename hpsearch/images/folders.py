"""A folder of class folders, with or without train/, val/ and test/ above or below them."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from hpsearch.errors import InputError
from hpsearch.images.decoding import SUFFIXES
from hpsearch.images.listing import SPLITS, Item, Listing, class_name, some_of
from hpsearch.images.split_names import has_usual_word, only_split_named, split_named, splits_in_paths, splits_named

_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini"}


def list_folder(root: Path, classes: Collection[str] = ()) -> Listing:
    """A lone folder around the classes is passed through, unless it is one of the known `classes`."""
    listing, loose, other, empty = Listing(), [], [], []
    parents = _split_folders(root, classes, listing)
    for split, parent in parents.items():
        prefix = "".join(f"{name}/" for name in parent.relative_to(root).parts)
        loose += [prefix + entry.name for entry in _visible(parent) if is_image_name(entry.name) and entry.is_file()]
        for folder in _folders(parent):
            label, before = class_name(folder.name), len(listing.items)
            for path, name in files_under(folder, f"{prefix}{folder.name}/"):
                if is_image_name(name):
                    listing.items.append(Item(path, name, label, split))
                else:
                    other.append(name)
            if len(listing.items) == before:
                empty.append(prefix + folder.name)
        if list(parents) == ["train"]:
            listing.items = _split_below_classes(root, listing.items, prefix)
    if not listing.items:
        found = "its images are not in class folders" if loose else "no images found"
        raise InputError(f"{root}: {found}; expected one folder of images for each class, or a CSV or .npz file")
    if unread := _unread_splits(listing.items):
        what = "Folders that are named like splits, but are read as part of their class's training images"
        listing.notes.append(f"{what} ({len(unread):,}): {some_of(unread, 5)}")
    listing.leave_out("images that are in no class folder", loose)
    listing.leave_out("files that are not named as a supported image", other)
    listing.leave_out("folders without images", empty)
    return listing


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_NAMES


def files_under(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, str]]:
    """Each visible file at any depth, with its name below `folder`. Links are followed, but not in cycles."""
    real = folder.resolve()
    if real in above:
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from files_under(folder / entry.name, f"{prefix}{entry.name}/", (*above, real))
        elif entry.is_file() or entry.is_symlink():  # a broken link is reported when it is read
            yield folder / entry.name, prefix + entry.name


def _split_folders(root: Path, classes: Collection[str], listing: Listing) -> dict[str, Path]:
    """For each split, the folder that holds its class folders."""
    root = _unwrapped(root, classes, through_splits=False)
    folders = _folders(root)
    inner = {folder: _unwrapped(folder, classes) for folder in folders if split_named(folder.name)}
    if training := [folder for folder in inner if split_named(folder.name) == "train"]:
        parent = inner[max(training, key=lambda folder: has_usual_word(folder.name))]
        classes = {*classes, *(class_name(folder.name) for folder in _folders(parent))}
        inner = {folder: _unwrapped(folder, classes) for folder in inner}
    # A folder of images called "train" is a class, as among vehicles. A split holds class folders.
    meant = splits_named(folder.name for folder in inner if _holds_classes(inner[folder]))
    usual = {split for name, split in meant.items() if has_usual_word(name)}  # `test/` wins over `holdout/`
    named = [(split, root / name) for name, split in meant.items() if has_usual_word(name) or split not in usual]
    splits = dict(named)
    if not splits:
        _check_classes(root, folders, listing)
        return {"train": root}
    for split, folder in named:
        if splits[split] != folder:
            raise InputError(f"{root}: both {folder.name}/ and {splits[split].name}/ look like the {split} split")
    others = [folder.name for folder in folders if folder not in splits.values()]
    unknown = [name for name in others if not split_named(name)]
    if unknown and (len(splits) == 1 or "train" not in splits):
        raise InputError(
            f"{root}: {named[0][1].name}/ looks like a split, but {some_of(unknown, 3)} beside it like classes; "
            "put every class inside train/, or give the one folder that holds the classes"
        )
    listing.leave_out("folders that are not a split with classes in it", others)
    return {split: inner[folder] for split, folder in splits.items()}


def _unwrapped(folder: Path, classes: Collection[str], through_splits: bool = True) -> Path:
    """Descend through folders that only wrap another, as `seg_train/seg_train/` does after unpacking an archive."""
    children = _folders(folder)
    filled = [child for child in children if _has_images(child)]
    if len(filled) != 1 or any(is_image_name(entry.name) for entry in _visible(folder)):
        return folder
    [only] = filled
    if class_name(only.name) in classes or (not through_splits and split_named(only.name) and _holds_classes(only)):
        return folder
    inner = _unwrapped(only, classes, through_splits)
    below = [child.name for child in _folders(inner)]
    repeated = through_splits and only.name == folder.name
    # If `only` has siblings without images, it may be a class and not a wrapper, unless it holds splits.
    return inner if _are_splits(below) or (len(children) == 1 and (below or repeated)) else folder


def _has_images(folder: Path) -> bool:
    return any(is_image_name(name) for _, name in files_under(folder))


def _holds_classes(folder: Path) -> bool:
    names = [child.name for child in _folders(folder)]
    return bool(names) and not _are_splits(names)


def _are_splits(names: list[str]) -> bool:
    return {"train"} < set(map(split_named, names)) <= set(SPLITS)


def _check_classes(root: Path, folders: list[Path], listing: Listing) -> None:
    """Folders of unlabelled images that are named for splits must not pass for classes."""
    names = [folder.name for folder in folders]
    plain = [name for name in names if only_split_named(name)]
    if _are_splits(names) or _are_splits(plain):
        raise InputError(
            f"{root}: {some_of([f'{name}/' for name in names if split_named(name)], 3)} look like splits, but have no "
            "class folders; put each class in a folder of its own, or give a CSV of paths and labels"
        )
    for name in plain:
        if split_named(name) != "train" and name.lower() != "valid":
            listing.notes.append(f"{name}/ is read as a class, since it has no class folders in it.")


def _split_below_classes(root: Path, items: list[Item], prefix: str) -> list[Item]:
    """Assign splits from folders inside the class folders, as in `daisy/train/` and `daisy/test/`."""
    below = [tuple(item.name.removeprefix(prefix).split("/")[1:-1]) for item in items]
    splits = splits_in_paths(root, [item.label for item in items], below)
    if splits is None:
        return items
    # In `2023/train/cat/` and `2023/test/cat/`, the class could be the year or the animal.
    places: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for item, split, folders in zip(items, splits, below, strict=True):
        if len(folders) > 1 and not split_named(folders[-1]):
            places[item.label, folders[-1]].add(split)
    repeated = [place for place, among in places.items() if len(among) > 1]
    if len(rivals := sorted({name for _, name in repeated})) > 1:
        raise InputError(
            f"{root}: there are splits inside {repeated[0][0]}/, so the classes could be the folders above them or "
            f"{some_of(rivals, 3)} below them; give the one folder that holds the splits, or a CSV of paths and labels"
        )
    return [replace(item, split=split) for item, split in zip(items, splits, strict=True)]


def _unread_splits(items: list[Item]) -> list[str]:
    """Folders that are named like a split but were read as training images, such as a lone `daisy/test/`."""
    folders = {(PurePosixPath(item.name).parent, item.label) for item in items if item.split == "train"}
    held_out = [(folder, label) for folder, label in folders if only_split_named(folder.name) in SPLITS[1:]]
    return sorted(f"{folder}/" for folder, label in held_out if class_name(folder.parent.name) == label)


def _folders(parent: Path) -> list[Path]:
    return [parent / entry.name for entry in _visible(parent) if entry.is_dir()]


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if is_visible(entry.name)]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    return sorted(visible, key=lambda entry: entry.name)
