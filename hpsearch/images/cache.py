"""The cache of decoded images."""

from collections.abc import Callable
from pathlib import Path

from hpsearch.errors import InputError
from hpsearch.util.caches import build_once, cache_folder, remove_unused

KEPT_DAYS = 14


def cached_folder(key: str, build: Callable[[Path], None]) -> Path:
    """The entry for `key`, filled by `build` if there is none. Old entries are removed first, to make room."""
    root = cache_folder("images")

    def prune_and_build(draft: Path) -> None:
        remove_unused(root, KEPT_DAYS)
        build(draft)

    try:
        return build_once(root / key, prune_and_build)
    except OSError as error:
        raise InputError(f"{root}: cannot cache the images: {error.strerror}; set XDG_CACHE_HOME") from error
