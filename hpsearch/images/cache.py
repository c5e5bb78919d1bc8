"""Folders under XDG_CACHE_HOME that appear whole or not at all."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hpsearch.errors import InputError
from hpsearch.util.caches import cache_folder

KEPT_DAYS = 14


def cached_folder(key: str, build: Callable[[Path], None]) -> Path:
    """The folder for `key`. If there is none, one process fills it with `build` while the others wait."""
    root = cache_folder("images")
    folder, partial = root / key, root / f"{key}.partial"
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _lock(folder):
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                _remove_unused(root)
                partial.mkdir()
                try:
                    build(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
            mark_used(folder)
    except OSError as error:
        raise InputError(f"{root}: cannot cache the images: {error.strerror}; set XDG_CACHE_HOME") from error
    return folder


def mark_used(folder: Path) -> None:
    with suppress(OSError):  # a worker may see it read-only
        os.utime(folder)


def _lock(folder: Path, timeout: float = -1) -> FileLock:
    return FileLock(folder.with_suffix(".lock"), timeout=timeout)


def _remove_unused(root: Path) -> None:
    """Old entries, and what killed processes left half made."""
    for folder in [path for path in root.iterdir() if path.is_dir()]:
        with suppress(Timeout, OSError), _lock(folder, timeout=0):
            if folder.suffix == ".partial" or time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                shutil.rmtree(folder.rename(folder.with_suffix(".partial")))
