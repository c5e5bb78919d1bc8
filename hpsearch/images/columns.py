"""Which of a table's columns give the labels, and which the split."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from hpsearch.errors import InputError, unknown
from hpsearch.images.listing import SPLITS, class_name, some_of, whole_numbers
from hpsearch.images.split_names import only_split_named, split_named, splits_named

LABEL_HEADINGS = ("label", "labels", "class", "classname", "labelname", "category", "target")
_SPLIT_HEADINGS = ("split", "set", "subset", "dataset", "partition")
_LIKELY_SPLIT_HEADING = re.compile(
    "phase|stage|usage|use|mode|fold|purpose|.*(split|subset|partition).*|(data|image)?set"
)
_ROW_NUMBER_HEADINGS = ("", "id", "index", "unnamed", "row")
_REMARK_HEADING = re.compile("(note|comment|remark)s?")
_UNMARKED_SHARE = 0.05  # the share of rows that one-hot columns may leave without a class
_FLAG_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0, "": 0}
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]\d{1,3})?")

Place = Callable[[int], str]  # names the nth row for the user


@dataclass(frozen=True, eq=False)
class Column:
    heading: str
    cells: Sequence[str]

    @property
    def values(self) -> set[str]:
        return set(self.cells) - {""}

    @property
    def is_flags(self) -> bool:
        """Whether it is a boolean column with a heading: 0 and 1, true and false, or yes and no."""
        return bool(self.heading and self.values) and all(_flag(value) in (0, 1) for value in self.values)

    @property
    def flags(self) -> list[bool]:
        marked = {value for value in self.values if _flag(value)}
        return [cell in marked for cell in self.cells]


def heading_key(heading: str) -> str:
    return re.sub("[^a-z]", "", heading.lower())


def labels_and_splits(table: object, columns: list[Column], place: Place) -> tuple[list[str], list[str] | None]:
    """Each row's label, empty if it has none; and its split, if the table gives one."""
    named = [column for column in columns if heading_key(column.heading) in LABEL_HEADINGS]
    named = [column for column in named if heading_key(column.heading) == "label"] or named
    classes = [] if len(named) == 1 else _one_hot_columns(columns, place)
    splits = split_columns([column for column in columns if column not in named + classes])
    candidates = named if named and not classes else _could_be_labels(columns, classes + splits)
    if classes and not candidates:
        marks = zip(*(column.flags for column in classes), strict=True)
        labels = [classes[row.index(True)].heading if any(row) else "" for row in marks]
    elif len(candidates) == 1 and not classes:
        labels = list(candidates[0].cells)
        splits = [column for column in splits if column not in candidates]
    else:
        raise InputError(
            f"{table}: cannot tell which column holds the labels; give one column the heading `label`, "
            "or give each class a column that has only 0 and 1"
        )
    labels = _class_names(labels, place)
    return labels, read_splits(splits, [row for row, label in enumerate(labels) if label], place)


def split_columns(columns: list[Column]) -> list[Column]:
    """The columns that give the split, by heading or else by values.

    Failing both, a column with a heading such as `subset` is returned, so that `read_splits` refuses its values.
    """
    headed = [column for word in _SPLIT_HEADINGS for column in columns if heading_key(column.heading) == word]
    for column in headed:
        if heading_key(column.heading) == "split" or (column.values and all(map(split_named, column.values))):
            return [column]
    return list(filter(_is_split, columns)) or headed[:1]


def read_splits(columns: list[Column], rows: Sequence[int], place: Place) -> list[str] | None:
    """The split of each of the rows, if there is a column to give it."""
    if not columns:
        return None
    # Rows that no flag marks are for training; or for testing, if one of the flags marks the training rows.
    rest = "test" if any(_flagged_split(column) == "train" for column in columns) else "train"
    splits = []
    for row, *said in zip(rows, *(_read_split(column, rows, place) for column in columns), strict=True):
        if len(given := set(said) - {""}) > 1:
            raise InputError(f"{place(row)}: two columns give different splits; give one of them the heading `split`")
        splits.append(given.pop() if given else rest)
    return splits


def _flag(cell: str) -> float | None:
    number = cell.replace(",", ".")
    return float(number) if _NUMBER.fullmatch(number) else _FLAG_WORDS.get(cell.lower())


def _flagged_split(column: Column) -> str | None:
    """The split that a column such as `is_test` marks. A `valid` that is mostly true just means "usable"."""
    if not column.is_flags:
        return None
    if heading_key(column.heading).endswith("valid") and 2 * sum(column.flags) > len(column.cells):
        return None
    return only_split_named(column.heading)


def _is_split(column: Column) -> bool:
    """Whether the values look like splits, even with a few unknown ones, which `_read_split` then refuses.

    One word such as `test` or `dev` is not enough, since it has other uses.
    """
    values, splits = column.values, set(map(split_named, column.values))
    plain = set(map(only_split_named, values)) - {None}
    likely = _LIKELY_SPLIT_HEADING.fullmatch(heading_key(column.heading))
    if None in splits:
        if {"train"} < plain:
            return bool(likely) or 2 * sum(bool(only_split_named(cell)) for cell in column.cells) > len(column.cells)
        return bool(_flagged_split(column) or (likely and "test" in plain))
    if len(splits) > 1:  # but not ids such as `train_7` and `test_8`
        marks_training = "train" in splits or "" in column.cells
        return bool(likely or marks_training) and not all(re.search(r"\d", value) for value in values)
    return bool(plain and "" in column.cells and (likely or not column.heading))


def _read_split(column: Column, rows: Sequence[int], place: Place) -> list[str]:
    if flagged := _flagged_split(column):
        flags = column.flags
        return [flagged if flags[row] else "" for row in rows]
    named = splits_named(column.values)
    if "train" not in named.values():
        named[""] = "train"  # only the held-out rows are marked
    for row in rows:
        if not named.get(cell := column.cells[row]):
            cause = unknown("split", cell, SPLITS) if cell else "no split is given, though other rows are marked train"
            raise InputError(f"{place(row)}: {cause}")
    return [named[column.cells[row]] for row in rows]


def _one_hot_columns(columns: list[Column], place: Place) -> list[Column]:
    """The boolean columns that encode the class, if any. `train` is a class, the vehicle, if it overlaps no other."""
    flags = [column for column in columns if column.is_flags]
    classes = [column for column in flags if not _flagged_split(column)]
    with_train = classes + [column for column in flags if column.heading.lower() == "train"]
    if all(sum(row) <= 1 for row in zip(*(column.flags for column in with_train), strict=True)):
        classes = with_train
    if len(classes) < 2:
        return []
    for row, marks in enumerate(zip(*(column.flags for column in classes), strict=True)):
        if sum(marks) > 1:
            both = some_of([column.heading for column, mark in zip(classes, marks, strict=True) if mark], 3)
            raise InputError(f"{place(row)}: has several labels ({both}); mark one, or head one column `label`")
    # Flags such as `sick` and `blurry` may happen not to overlap, but they leave many rows unmarked.
    rows = len(classes[0].cells)
    return classes if rows - sum(sum(column.flags) for column in classes) <= max(1, _UNMARKED_SHARE * rows) else []


def _could_be_labels(columns: list[Column], taken: list[Column]) -> list[Column]:
    """The columns that are not row numbers, constants or remarks. If a class has a number and a name, the name."""
    filled = [column for column in columns if column.values]
    if len(filled) == 1 and not all(map(split_named, filled[0].values)):
        return filled
    left = [column for column in filled if column not in taken]
    if len(left) == 1 and not any(column.is_flags and not _flagged_split(column) for column in taken):
        return left
    left = [column for column in left if len(set(column.cells)) > 1 and not _is_row_numbers(column, columns)]
    left = [column for column in left if not _REMARK_HEADING.fullmatch(heading_key(column.heading))]
    names = [column for column in left if not all(map(_NUMBER.fullmatch, column.values))]
    combinations = set(zip(*(column.cells for column in left), strict=True))
    return names if names and all(len(set(column.cells)) == len(combinations) for column in left) else left


def _is_row_numbers(column: Column, columns: list[Column]) -> bool:
    """Distinct integers that count from 0 or 1, or that stand under a heading such as `id`."""
    if not all(cell.isdecimal() for cell in column.cells) or len(column.values) < len(column.cells):
        return False
    headed = heading_key(column.heading) in _ROW_NUMBER_HEADINGS and any(other.heading for other in columns)
    return headed or any(column.values == set(map(str, range(first, first + len(column.cells)))) for first in (0, 1))


def _class_names(labels: list[str], place: Place) -> list[str]:
    spelt = whole_numbers(labels)
    names = {label: class_name(spelt.get(label, label)) for label in dict.fromkeys(labels)}
    earlier: dict[object, str] = {}
    for label, name in names.items():
        if "\n" in name:
            raise InputError(f"{place(labels.index(label))}: a quote is left open in or above this line")
        number = _NUMBER.fullmatch(name)
        # Single letters are exempt: `a` and `A` are two classes of handwriting.
        other = earlier.setdefault(Decimal(name) if number else name.casefold() if len(name) > 1 else name, name)
        if other != name:
            how = "are the same number" if number else "differ only in case"
            raise InputError(f"{place(labels.index(label))}: {name!r} and {other!r} {how}; use one spelling")
    return [names[label] for label in labels]
