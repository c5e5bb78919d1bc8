"""Cache entries under XDG_CACHE_HOME: folders that appear whole or not at all."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hpsearch.util.locks import lock

_LOCK, _PARTIAL = ".lock", ".partial"


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "hpsearch" / name


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """If `folder` is absent, one process has `build` fill a draft and renames it to `folder`, while others wait."""
    draft = folder.with_suffix(_PARTIAL)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock(folder.with_suffix(_LOCK)):
        if not folder.is_dir():
            shutil.rmtree(draft, ignore_errors=True)  # left by a killed process
            draft.mkdir()
            try:
                build(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        mark_used(folder)
    return folder


def mark_used(folder: Path) -> None:
    """Postpone its removal by `remove_unused`."""
    with suppress(OSError):  # it may be mounted read-only
        os.utime(folder)


def remove_unused(root: Path, days: float) -> None:
    """Remove entries unused for that long, and drafts left by killed processes. Locked entries are skipped."""
    for folder in [path for path in root.iterdir() if path.is_dir()]:
        with suppress(OSError), lock(folder.with_suffix(_LOCK), wait=False):
            if folder.suffix == _PARTIAL or time.time() - folder.stat().st_mtime > days * 86400:
                shutil.rmtree(folder.rename(folder.with_suffix(_PARTIAL)))  # so that no half-deleted entry is seen
