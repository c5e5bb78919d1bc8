"""A CSV of paths and labels, as spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from hpsearch.errors import InputError, unknown
from hpsearch.vision.folders import is_image_name
from hpsearch.vision.listing import SPLITS, Item, Listing, class_name, split_named

MAX_TABLE_BYTES = 256 * 2**20
_LABEL_HEADS = ("label", "labels", "class", "classname", "labelname", "category", "target")
_SPLIT_HEADS = ("split", "set", "subset", "dataset", "partition")
_ROWS_SEARCHED = 50

Row = tuple[int, list[str]]  # a line number and its cells


def list_table(path: Path) -> Listing:
    """Paths are relative to the table's own folder."""
    text = _text(path)
    try:
        return _list_rows(path, text)
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file: {error}") from None


def _list_rows(path: Path, text: str) -> Listing:
    delimiter, above, first, path_column = _first_image_row(path, text)
    header_line, header = _header(above)
    label_column, split_column = _columns(path, header, first, path_column)
    listing, unlabelled, not_images = Listing(), [], []
    spellings: dict[str, str] = {}
    for line, cells in _rows(text, delimiter):
        if line <= header_line or cells == header:  # a header comes again where two tables were joined
            continue
        if any(cells[len(header or first) :]):
            raise InputError(f"{path}, line {line}: more cells than columns; put quotes around text with {delimiter!r}")
        row = dict(enumerate(cells))
        name, label = row.get(path_column, ""), class_name(row.get(label_column, ""))
        if "\n" in name + label:
            raise InputError(f"{path}, line {line}: a quote is left open in or above this line")
        if not is_image_name(name):
            not_images.append(f"line {line}")
            continue
        if not label:
            unlabelled.append(f"line {line}")
            continue
        # Single letters are exempt: `a` and `A` are two classes of handwriting.
        if len(label) > 1 and (earlier := spellings.setdefault(label.casefold(), label)) != label:
            raise InputError(f"{path}, line {line}: {label!r} and {earlier!r} differ only in case; use one spelling")
        written = "train" if split_column is None else row.get(split_column, "")
        if (split := split_named(written)) is None:
            raise InputError(f"{path}, line {line}: {unknown('split', written, SPLITS)}")
        listing.items.append(Item(path.parent / name.replace("\\", "/"), name, label, split))
    listing.leave_out("rows without a label", unlabelled)
    listing.leave_out("rows that name no image file", not_images)
    return listing


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_TABLE_BYTES >> 20} MB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from None


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _first_image_row(path: Path, text: str) -> tuple[str, list[Row], list[str], int]:
    """The delimiter, the rows above the first image, that image's row, and the column of its path."""
    found = []
    for delimiter in ",;\t|":
        rows = list(itertools.islice(_rows(text[: 2**16], delimiter), _ROWS_SEARCHED))
        hits = [
            (number, column)
            for number, (_, cells) in enumerate(rows)
            for column, cell in enumerate(cells)
            if len(cells) > 1 and is_image_name(cell)
        ]
        if hits:
            number, column = hits[0]
            found.append((len(hits), (delimiter, rows[:number], rows[number][1], column)))
    if not found:
        raise InputError(f"{path}: expected a column of image files, such as cats/1.jpg, and a column of labels")
    return max(found, key=lambda candidate: candidate[0])[1]


def _header(above: list[Row]) -> Row:
    """The row that names the labels' column, or else the last that has more cells than a title."""
    wide = [(line, cells) for line, cells in reversed(above) if sum(map(bool, cells)) > 1]
    named = [(line, cells) for line, cells in wide if not set(_heads(cells)).isdisjoint(_LABEL_HEADS)]
    return (named or wide or [(0, [])])[0]


def _heads(header: list[str]) -> list[str]:
    return [re.sub("[^a-z]", "", head.lower()) for head in header]


def _columns(path: Path, header: list[str], first: list[str], path_column: int) -> tuple[int, int | None]:
    """The columns of the label and of the split."""
    heads = _heads(header)
    split = next((heads.index(head) for head in _SPLIT_HEADS if head in heads), None)
    labels = [column for column, head in enumerate(heads) if head in _LABEL_HEADS]
    if "label" in heads:
        labels = [column for column in labels if heads[column] == "label"]
    if not labels:
        labels = [column for column, cell in enumerate(first) if cell and column not in (path_column, split)]
    if len(labels) != 1:
        raise InputError(f"{path}: cannot tell which column holds the labels; give one column the heading `label`")
    return labels[0], split
