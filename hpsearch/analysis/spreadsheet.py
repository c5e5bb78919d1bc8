"""Frames as files for other programs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpsearch.space.values import label
from hpsearch.study.outputs import write_output

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def write_csv(frame: pd.DataFrame, path: Path, force: bool = False) -> None:
    write_output(path, csv_bytes(frame), force)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    safe = frame.rename(columns=_escaped)
    for name in safe.select_dtypes(exclude="number"):
        safe[name] = pd.Series(map(_escaped, safe[name]), safe.index, dtype=object)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    # Excel reads UTF-8 only after a byte-order mark. Plain ASCII goes without, since the mark confuses scripts.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def write_parquet(frame: pd.DataFrame, path: Path, force: bool = False) -> None:
    """A Parquet column has one type, so a column of mixed values is written as text."""
    mixed = {name: frame[name].map(label, na_action="ignore") for name in frame if frame[name].dtype == object}
    write_output(path, pd.DataFrame(dict(frame.items()) | mixed).to_parquet(index=False), force)


def _escaped(cell: Any) -> Any:
    if isinstance(cell, bool | np.bool_):
        return label(bool(cell))
    risky = isinstance(cell, str) and (cell.lstrip().startswith(_STARTS_A_FORMULA) or cell[:1] in ("'", "\t", "\r"))
    return f"'{cell}" if risky else cell
