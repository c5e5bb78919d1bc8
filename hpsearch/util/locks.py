"""One writer for each study. The system releases the lock when its process ends, however it ends."""

import fcntl
import time
from pathlib import Path
from typing import BinaryIO

from hpsearch.errors import InputError

_FILE = "study.lock"


def claim(folder: Path) -> BinaryIO:
    """Take the folder, making it if need be, until the returned file is closed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / _FILE).open("ab")
    except OSError as error:
        raise InputError(f"cannot write a study to {folder}: {error.strerror}") from None
    for _ in range(20):  # `is_claimed` holds the lock for an instant
        if _locks(file, fcntl.LOCK_EX):
            return file
        time.sleep(0.02)
    file.close()
    raise InputError(f"{folder} is in use by a running search")


def is_claimed(folder: Path) -> bool:
    if not (folder / _FILE).exists():
        return False
    with (folder / _FILE).open("rb") as file:
        return not _locks(file, fcntl.LOCK_SH)


def _locks(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
