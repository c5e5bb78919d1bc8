"""Images and labels as NumPy arrays in an .npz file."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from hpsearch.errors import InputError
from hpsearch.images.columns import Column, read_splits, split_columns
from hpsearch.images.listing import Item, Listing, class_name
from hpsearch.images.split_names import only_split_named, split_named

MAX_ARRAY_BYTES = 16 * 2**30
_ROLES = {
    **dict.fromkeys(("x", "image", "images", "data"), "images"),
    **dict.fromkeys(("y", "label", "labels", "target", "targets"), "labels"),
}
_ROW_WORDS = "idxs?|ind(ices|exes|ex|s)?|ids|mask|rows"
_CLASS_KEYS = ("classes", "class_names", "label_names", "target_names")


def list_arrays(path: Path) -> Listing:
    arrays = _read(path)
    listing = Listing()
    if key := next((key for key in _CLASS_KEYS if key in arrays), None):
        listing.classes = [class_name(name) for name in arrays.pop(key).astype(str).ravel().tolist()]
    pairs = _pairs(path, list(arrays))
    others = {key: array for key, array in arrays.items() if not any(key in pair for pair in pairs.values())}
    for split, (images_key, labels_key) in pairs.items():
        images = _pixels(arrays[images_key], f"{path}, {images_key}")
        labels = _labels(arrays[labels_key], listing.classes, f"{path}, {labels_key}")
        if len(images) != len(labels):
            raise InputError(f"{path}: {images_key} has {len(images):,} images but {labels_key} {len(labels):,} labels")
        names = [f"{images_key}[{row}]" for row in range(len(labels))]
        given = _splits(path, others, len(labels)) if len(pairs) == 1 else None
        listing.items += map(Item, images, names, labels, given or [split] * len(labels))
    splits = {item.split for item in listing.items}
    for key, array in others.items():
        # Refuse an unused array such as `test_idx`. Scalars and per-image flags, which `_splits` reads, may stay.
        is_rows = array.ndim > 0 and not (array.shape == (len(listing.items),) and only_split_named(key))
        if is_rows and (named := only_split_named(re.sub(_ROW_WORDS, "", key.lower()))) and named not in splits:
            raise InputError(f"{path}: {key} looks like a split; give its images as x_{named} and y_{named}")
    return listing


def _splits(path: Path, arrays: dict[str, np.ndarray], count: int) -> list[str] | None:
    """Each image's split, from an array that is like a table's column of splits."""
    columns = [Column(key, array.astype(str).tolist()) for key, array in arrays.items() if array.shape == (count,)]
    return read_splits(split_columns(columns), range(count), lambda row: f"{path}, image {row}")


def _read(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked <= MAX_ARRAY_BYTES:
            with np.load(path, allow_pickle=False) as arrays:
                return {key: np.asarray(arrays[key]) for key in arrays}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not an .npz file of plain arrays: {error}") from None
    raise InputError(f"{path}: unpacks to more than the limit of {MAX_ARRAY_BYTES >> 30} GB; use a folder of images")


def _pairs(path: Path, keys: list[str]) -> dict[str, tuple[str, str]]:
    """For each split, the names of its images and of its labels."""
    if keys == ["arr_0", "arr_1"]:
        return {"train": ("arr_0", "arr_1")}
    found: dict[tuple[str, str], str] = {}
    for key in keys:
        roles = [_ROLES[word] for word in re.findall("[a-z]+", key.lower()) if word in _ROLES]
        if roles and (other := found.setdefault((split_named(key) or "train", roles[-1]), key)) != key:
            raise InputError(f"{path}: both {other} and {key} look like the same split's {roles[-1]}")
    splits = dict.fromkeys(split for split, _ in found)
    if not found or len(found) != 2 * len(splits):
        names = ", ".join(keys) or "none"
        raise InputError(f"{path}: expected arrays in pairs, such as x and y or x_train and y_train; found {names}")
    return {split: (found[split, "images"], found[split, "labels"]) for split in splits}


def _pixels(images: np.ndarray, place: str) -> np.ndarray:
    if images.ndim == 4 and images.shape[3] > 4:
        images = images.transpose(0, 2, 3, 1)  # channels first
    if images.ndim == 4 and images.shape[3] == 1:
        images = images[..., 0]
    shaped = images.ndim == 3 or (images.ndim == 4 and images.shape[3] <= 4)
    if not shaped or not images.size or images.dtype.kind not in "buif":
        raise InputError(f"{place}: expected numbers of shape (images, height, width) or with 1 to 4 channels")
    if images.dtype == np.uint8:
        return images
    low, high = images.min(), images.max()
    white = 1 if high <= 1 else 65535 if images.dtype == np.uint16 and high > 255 else 255
    if not 0 <= low <= high <= white:
        raise InputError(f"{place}: pixels must be from 0 to 1 or from 0 to 255, but are from {low:g} to {high:g}")
    scaled = np.empty(images.shape, np.uint8)
    for row, image in enumerate(images):  # one at a time, so that no second array of floats is made
        scaled[row] = np.rint(image * np.float32(255 / white))
    return scaled


def _labels(labels: np.ndarray, classes: list[str] | None, place: str) -> list[str]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise InputError(f"{place}: expected one label for each image, or one-hot rows; the shape is {labels.shape}")
    if labels.dtype.kind in "US":
        return [class_name(label) for label in labels.astype(str).tolist()]
    if labels.dtype.kind not in "buif" or not (np.isfinite(labels) & (labels == np.floor(labels))).all():
        raise InputError(f"{place}: labels must be names or whole numbers")
    numbers = labels.astype(int).tolist()
    if classes is None:
        return [str(number) for number in numbers]
    if not all(0 <= number < len(classes) for number in numbers):
        raise InputError(f"{place}: with {len(classes)} class names, labels must be from 0 to {len(classes) - 1}")
    return [classes[number] for number in numbers]
