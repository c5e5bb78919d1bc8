"""A CSV of paths and labels, as spreadsheets save it."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from hpsearch.errors import InputError
from hpsearch.images.columns import LABEL_HEADINGS, Column, heading_key, labels_and_splits
from hpsearch.images.folders import is_image_name
from hpsearch.images.listing import Item, Listing
from hpsearch.images.lookup import NearbyImages
from hpsearch.images.split_names import splits_in_paths

MAX_TABLE_BYTES = 256 * 2**20
_FILE_HEADINGS = ("image|img|file|path|photo|picture", "id$|name$")  # patterns, the more reliable first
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
    nearby = NearbyImages(path)
    header, rows, not_images, file_column = _image_rows(path, text, nearby)
    columns = list(map(Column, header, zip(*(cells for _, cells in rows), strict=True)))
    written = columns.pop(file_column).cells
    labels, splits = labels_and_splits(path, columns, lambda row: f"{path}, line {rows[row][0]}")
    names, classes = list(itertools.compress(written, labels)), list(filter(None, labels))
    files = nearby.locate(names, splits)
    splits = splits or splits_in_paths(path, classes, [file.parts[:-1] for file in files]) or ["train"] * len(files)
    listing = Listing(list(map(Item, files, names, classes, splits)))
    listing.leave_out("rows without a label", [f"line {rows[row][0]}" for row, label in enumerate(labels) if not label])
    listing.leave_out("rows that name no image file", [f"line {line}" for line in not_images])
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


def _image_rows(path: Path, text: str, nearby: NearbyImages) -> tuple[list[str], list[Row], list[int], int]:
    """The header, the rows that name an image (padded to one width), the other rows' lines, and the image column."""
    for names_image in is_image_name, nearby.__contains__:
        if start := _sniff(text, names_image):
            break
    else:
        raise InputError(
            f"{path}: expected a column of image files, such as cats/1.jpg or the ids of images in the table's folder, "
            "and a column of labels"
        )
    delimiter, top, hits = start
    column = hits[0][1] if names_image is is_image_name else _id_column(path, top, hits)
    first = next(number for number, hit in hits if hit == column)
    header_line, header = _header(top[:first], top[first:], column)
    width = len(header or top[first][1])
    if column >= width:
        raise InputError(f"{path}, line {header_line}: the header has fewer cells than the rows below it")
    rows, not_images = [], []
    for line, cells in _rows(text, delimiter):
        if line <= header_line or cells == header:  # a header comes again where two tables were joined
            continue
        if any(cells[width:]):
            raise InputError(f"{path}, line {line}: more cells than columns; put quotes around text with {delimiter!r}")
        cells = (cells + [""] * width)[:width]
        if "\n" in cells[column]:
            raise InputError(f"{path}, line {line}: a quote is left open in or above this line")
        if is_image_name(cells[column]) or names_image(cells[column]):
            rows.append((line, cells))
        else:
            not_images.append(line)
    return header or [""] * width, rows, not_images, column


def _sniff(text: str, names_image: Callable[[str], bool]) -> tuple[str, list[Row], list[tuple[int, int]]] | None:
    """The delimiter, the first rows, and the row and column of each of their cells that names an image."""
    found = []
    for delimiter in ",;\t|":
        rows = list(itertools.islice(_rows(text[: 2**16], delimiter), _ROWS_SEARCHED))
        hits = [
            (number, column)
            for number, (_, cells) in enumerate(rows)
            for column, cell in enumerate(cells)
            if len(cells) > 1 and names_image(cell)
        ]
        if hits:
            found.append((delimiter, rows, hits))
    return max(found, key=lambda candidate: len(candidate[2]), default=None)


def _id_column(path: Path, rows: list[Row], hits: list[tuple[int, int]]) -> int:
    """The column of image ids. If files are named by number, labels and row numbers may match files too."""
    counts = Counter(column for column, _ in {(column, rows[number][1][column]) for number, column in hits})
    columns = [column for column, count in counts.items() if count > max(counts.values()) / 2]
    first = min(number for number, column in hits if column in columns)
    headings = dict(enumerate(map(heading_key, _header(rows[:first], rows[first:], columns[0])[1])))
    headed = [[column for column in columns if re.search(words, headings.get(column, ""))] for words in _FILE_HEADINGS]
    columns = next(filter(None, headed), columns)
    if len(columns) > 1:
        raise InputError(f"{path}: cannot tell which column names the images; give one column the heading `image`")
    return columns[0]


def _header(above: list[Row], below: list[Row], file_column: int) -> Row:
    """The header among the rows `above` the data: one with a label heading, or else the last that is unlike the data.

    A row with only one filled cell is a title, and is never the header.
    """
    wide = [(line, cells) for line, cells in reversed(above) if sum(map(bool, cells)) > 1]
    named = [(line, cells) for line, cells in wide if not set(map(heading_key, cells)).isdisjoint(LABEL_HEADINGS)]
    data = {cell for _, cells in below for cell in enumerate(cells)}
    unlike = [(line, cells) for line, cells in wide if {at for at, _ in set(enumerate(cells)) - data} - {file_column}]
    return (named or unlike or wide or [(0, [])])[0]
