"""One writer for each study's folder."""

import time
from pathlib import Path
from typing import BinaryIO

from hpsearch.errors import InputError
from hpsearch.util.locks import is_locked, lock

_FILE = "study.lock"


def claim(folder: Path) -> BinaryIO:
    """Lock the folder, making it if need be, until the returned file is closed."""
    for _ in range(20):  # a reader's `is_claimed` holds the lock for an instant
        try:
            folder.mkdir(parents=True, exist_ok=True)
            return lock(folder / _FILE, wait=False)
        except BlockingIOError:
            time.sleep(0.02)
        except OSError as error:
            raise InputError(f"cannot write a study to {folder}: {error.strerror}") from None
    raise InputError(f"{folder} is in use by a running search")


def is_claimed(folder: Path) -> bool:
    return is_locked(folder / _FILE)
