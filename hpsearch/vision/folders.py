"""A folder of class folders, with or without train/, val/ and test/ between."""

import os
from collections.abc import Iterator
from pathlib import Path

from hpsearch.errors import InputError
from hpsearch.vision.decoding import SUFFIXES
from hpsearch.vision.listing import SPLITS, Item, Listing, class_name, some_of, split_named

_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini"}


def list_folder(root: Path) -> Listing:
    listing, loose, other, empty = Listing(), [], [], []
    splits = _split_folders(root, listing)
    for split, parent in splits.items():
        prefix = "" if parent == root else f"{parent.name}/"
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
    if not listing.items:
        found = "its images are not in class folders" if loose else "no images found"
        raise InputError(f"{root}: {found}; expected one folder of images for each class, or a CSV or .npz file")
    listing.leave_out("images that are in no class folder", loose)
    listing.leave_out("files that are not named as a supported image", other)
    listing.leave_out("folders without images", empty)
    return listing


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def files_under(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, str]]:
    """Each visible file at any depth, with its name below `folder`. Links are followed, but not in circles."""
    real = folder.resolve()
    if real in above:
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from files_under(folder / entry.name, f"{prefix}{entry.name}/", (*above, real))
        elif entry.is_file() or entry.is_symlink():  # a broken link is reported when it is read
            yield folder / entry.name, prefix + entry.name


def _split_folders(root: Path, listing: Listing) -> dict[str, Path]:
    folders = _folders(root)
    # A folder of images called "train" is a class, as among vehicles. A split holds folders.
    named = [(split, folder) for folder in folders if (split := split_named(folder.name)) and _folders(folder)]
    splits = dict(named)
    if not splits:
        if {"train"} < {split_named(folder.name) for folder in folders} <= set(SPLITS):
            raise InputError(
                f"{root}: {some_of([f'{folder.name}/' for folder in folders], 3)} look like splits, but have no class "
                "folders; put each class in a folder of its own, or give a CSV of paths and labels"
            )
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
    return splits


def _folders(parent: Path) -> list[Path]:
    return [parent / entry.name for entry in _visible(parent) if entry.is_dir()]


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in _SYSTEM_NAMES]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    return sorted(visible, key=lambda entry: entry.name)
