"""Atomic writes: a reader sees the old file or the new one, never a part."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpsearch.errors import InputError, SearchError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write, which is renamed to `path` unless the block raises."""
    draft = path.parent / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_whole(path: Path, content: bytes) -> None:
    """An atomic write with `fsync`, for a file that must be on disk before anything refers to it."""
    new_folders = [folder for folder in path.parents if not os.path.lexists(folder)]
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except InputError as error:
        raise SearchError(str(error)) from None
    for entry in (path, *new_folders):  # a name is on disk only once the folder that lists it is
        _sync_folder(entry.parent)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # some file systems cannot sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
