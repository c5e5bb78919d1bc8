"""Labelled images as the user laid them out, before any is opened."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hpsearch.images.decoding import Source

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Item:
    source: Source
    name: str  # for messages: a relative path, or an array's name and row
    label: str
    split: str = "train"


@dataclass
class Listing:
    items: list[Item] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    classes: list[str] | None = None  # in the source's own order, if it has one

    def leave_out(self, what: str, names: Sequence[str], most: int = 5) -> None:
        if names:
            self.notes.append(f"Left out {what} ({len(names):,}): {some_of(names, most)}")


def whole_numbers(labels: Iterable[str]) -> dict[str, str]:
    """Maps each label that is a whole number to its shortest spelling among `labels`, so that `1.0` joins `1`."""
    shortest: dict[str, str] = {}
    spelt = {}
    for label in sorted(set(labels), key=lambda label: (len(label), label)):
        if number := re.fullmatch(r"(-?[0-9]+)([.,]0{1,2}|\.0+)?", label):
            spelt[label] = shortest.setdefault(number[1], label)
    return spelt


def class_name(text: str) -> str:
    """In Unicode NFC, since macOS spells accented file names with combining marks and other systems do not."""
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorted with 2 before 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def some_of(names: Sequence[str], most: int) -> str:
    shown = ", ".join(name if name.isprintable() else repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
