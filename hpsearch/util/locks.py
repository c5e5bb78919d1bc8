"""File locks between processes. The system releases one when its process ends, however it ends.

They are plain `flock`, because `is_locked` needs a shared lock on a file opened read-only, which `filelock` lacks.
"""

import fcntl
from pathlib import Path
from typing import BinaryIO


def lock(path: Path, wait: bool = True) -> BinaryIO:
    """Lock exclusively until the returned file is closed. Without `wait`, a taken lock raises BlockingIOError."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException:
        file.close()
        raise
    return file


def is_locked(path: Path) -> bool:
    """Writes nothing. It takes a shared lock for an instant, which `lock` sees and another `is_locked` does not."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
