"""Finding the files that a table names without their suffix, or without their folder."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from hpsearch.errors import InputError
from hpsearch.images.folders import is_image_name, is_visible
from hpsearch.images.listing import some_of
from hpsearch.images.split_names import split_named

MAX_DEPTH = 3


class NearbyImages:
    """The images in a table's folder and the folders below it, which are listed only if that is needed."""

    def __init__(self, table: Path) -> None:
        self.table = table

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def locate(self, names: Sequence[str], splits: Sequence[str] | None) -> list[Path]:
        """Each name's file; for a name that has none, the place where it should be."""
        plain = [self.table.parent / name.replace("\\", "/") for name in names]
        if all(map(is_image_name, names)) and any(map(os.path.lexists, plain)):
            return plain
        matches = [self._matches(name) for name in names]
        if any(len(found) > 1 for found in matches):  # as when train/ and test/ both count from 1
            matches = self._narrowed(matches, splits or [split_named(self.table.stem)] * len(names))
        for name, found in zip(names, matches, strict=True):
            if len(found) > 1:
                files = some_of([file for _, file in found], 2)
                raise InputError(f"{self.table}: {name!r} could be any of {files}; give each image's whole path")
        return [self.table.parent / found[0][1] if found else path for found, path in zip(matches, plain, strict=True)]

    def _narrowed(
        self, matches: list[list[tuple[str, str]]], splits: Sequence[str | None]
    ) -> list[list[tuple[str, str]]]:
        """Keep the matches in folders named for each row's split, or else in the folders that match every name."""
        by_split = [
            [(folder, file) for folder, file in found if split and split_named(folder) == split]
            for found, split in zip(matches, splits, strict=True)
        ]
        if any(by_split):
            return [own or (found if len(found) > 1 else []) for own, found in zip(by_split, matches, strict=True)]
        whole = set.intersection(*({folder for folder, _ in found} for found in matches if found))
        return [[(folder, file) for folder, file in found if folder in whole] or found for found in matches]

    def _matches(self, name: str) -> list[tuple[str, str]]:
        """Each file whose path ends with the name: the folder that the name leaves out, and the whole path."""
        name = name.replace("\\", "/").removeprefix("./")
        if Path(name).is_absolute():
            name = os.path.relpath(name, self.table.parent)
        return self._index.get(name) or self._index.get(re.sub(r"^(\d+)\.0+$", r"\1", name), [])  # ids saved as floats

    @cached_property
    def _index(self) -> dict[str, list[tuple[str, str]]]:
        index = defaultdict(list)
        for folder, below, files in os.walk(self.table.parent, followlinks=True):
            above = Path(folder).relative_to(self.table.parent).parts
            below[:] = sorted(filter(is_visible, below)) if len(above) < MAX_DEPTH else []
            for file in sorted(filter(is_image_name, filter(is_visible, files))):
                for depth in range(len(above) + 1):
                    name, found = "/".join([*above[depth:], file]), ("/".join(above[:depth]), "/".join([*above, file]))
                    index[name].append(found)
                    index[name.rpartition(".")[0]].append(found)
        return index
