"""Labelled images, decoded once into memory-mapped splits."""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpsearch.errors import InputError, unknown
from hpsearch.images.arrays import list_arrays
from hpsearch.images.cache import cached_folder
from hpsearch.images.copies import find_copies
from hpsearch.images.decoding import Decoded, decode_all, typical_side, with_channels
from hpsearch.images.folders import list_folder
from hpsearch.images.listing import SPLITS, Item, Listing, in_natural_order, some_of, whole_numbers
from hpsearch.images.splits import Example, complete_splits
from hpsearch.images.tables import list_table
from hpsearch.util.caches import mark_used

SAMPLE = Path(__file__).with_name("sample") / "fashion-mnist.npz"
CPU_SIZE, GPU_SIZE, MAX_SIZE = 32, 128, 2048
CACHE_FORMAT = 3  # raise it when decoding or splitting changes


@dataclass(frozen=True)
class ImageData:
    """A handle to a cache folder. The folder is self-contained, so it can be copied to another node."""

    folder: Path
    classes: list[str]
    size: int
    channels: int
    fingerprint: str  # of the images' content, labels, splits and size; not of their names or place
    counts: dict[str, int]
    notes: list[str]

    @classmethod
    def open(cls, folder: Path) -> "ImageData":
        return cls(folder, **json.loads((folder / "about.json").read_bytes()))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, self.channels

    def split(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Images, uint8 [n, size, size, channels], and labels, int32 [n], in a fixed shuffled order."""
        mark_used(self.folder)
        images = np.memmap(self.folder / f"{name}.pixels", np.uint8, "r", shape=(self.counts[name], *self.shape))
        return images, np.load(self.folder / f"{name}.labels.npy")

    def signatures(self, name: str) -> np.ndarray:
        """A row for each image of the split, by which its near-copies can be recognised in other data."""
        return np.load(self.folder / f"{name}.signatures.npy")


def load_images(source: Path | str | None = None, size: int | None = None, gpu: bool = False) -> ImageData:
    """The images of a folder, a CSV or an .npz file; with no source, a sample of Fashion-MNIST."""
    path = SAMPLE if source is None else Path(source).expanduser()
    if size is not None and not 1 <= size <= MAX_SIZE:
        raise InputError(f"image_size: must be from 1 to {MAX_SIZE}, not {size}")
    listing = list_images(path)
    _classes(path, listing, listing.items)  # refuses before the slow part
    side = size or _default_size(listing, gpu)
    key = _cache_key(path, listing, side)
    return ImageData.open(cached_folder(key, lambda folder: _build(path, listing, side, folder)))


def list_images(path: Path, classes: Collection[str] = ()) -> Listing:
    """`classes` are those that the images are expected to have, if any are."""
    listing = list_folder(path, classes) if path.is_dir() else _list_file(path)
    spelt = whole_numbers([*classes, *(item.label for item in listing.items)])
    expected = {spelt[name]: name for name in classes if name in spelt}
    for row, item in enumerate(listing.items):
        if number := spelt.get(item.label):
            listing.items[row] = replace(item, label=expected.get(number, number))
    return listing


def _list_file(path: Path) -> Listing:
    if not path.is_file():
        raise InputError(f"{path}: no such folder or file")
    readers = {".npz": list_arrays, ".csv": list_table, ".tsv": list_table, ".txt": list_table}
    if path.suffix.lower() not in readers:
        raise InputError(f"{path}: expected a folder of class folders, a CSV of paths and labels, or an .npz file")
    try:
        return readers[path.suffix.lower()](path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def readable_batches(listing: Listing, size: int) -> Iterator[list[tuple[Item, Decoded]]]:
    """The listing's images, decoded. Those that cannot be decoded are named in the listing's notes."""
    items, damaged = iter(listing.items), []
    for results in decode_all([item.source for item in listing.items], size):
        batch = []
        for result, item in zip(results, items, strict=False):
            if isinstance(result, str):
                damaged.append(f"{item.name} ({result})")
            else:
                batch.append((item, result))
        if batch:
            yield batch
    if damaged and len(damaged) == len(listing.items):
        raise InputError(f"none of the images can be read: {some_of(damaged, 2)}")
    listing.leave_out("damaged or unreadable files", damaged, most=100)


def _default_size(listing: Listing, gpu: bool) -> int:
    if not gpu:
        return CPU_SIZE
    return int(np.clip(typical_side([item.source for item in listing.items]), CPU_SIZE, GPU_SIZE))


def _classes(path: Path, listing: Listing, examples: list[Item] | list[Example]) -> list[str]:
    trained = {example.label for example in examples if example.split == "train"}
    if not trained:
        raise InputError(f"{path}: no labelled training images")
    if len(trained) == 1:
        raise InputError(f"{path}: only one class, {trained.pop()!r}; a classifier needs at least two")
    ordered = [name for name in dict.fromkeys(listing.classes or []) if name in trained]
    ordered += in_natural_order(trained.difference(ordered))
    for example in examples:
        if example.label not in trained:
            cause = unknown("class", example.label, ordered[:1000])
            raise InputError(f"{path}: {example.name} has no training images of its class: {cause}")
    return ordered


def _cache_key(path: Path, listing: Listing, size: int) -> str:
    """Changes with any file. `st_ctime` catches edits that keep a file's size and modification time."""
    state = [(item.name, item.label, item.split, _file_state(item.source)) for item in listing.items]
    text = repr((CACHE_FORMAT, size, path.resolve(), path.is_file() and _file_state(path), listing.notes, state))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _file_state(source: object) -> tuple[int, ...] | None:
    try:
        status = source.stat() if isinstance(source, Path) else None
    except (OSError, ValueError):
        return None
    return status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _build(path: Path, listing: Listing, size: int, folder: Path) -> None:
    least = len(listing.items) * size**2
    if least > shutil.disk_usage(folder).free:
        raise InputError(f"{folder.parent}: no room for {least / 1e9:.1f} GB or more of images; set XDG_CACHE_HOME")
    # Splits and channels are known only when every image has been seen, so batches wait on disk.
    batches: list[Path] = []
    examples, channels, signature_bytes = [], 1, bytearray()
    for batch in readable_batches(listing, size):
        channels = max(channels, *(image.pixels.shape[2] for _, image in batch))
        batches.append(folder / f"batch-{len(batches)}.npy")
        np.save(batches[-1], np.stack([with_channels(image.pixels, channels) for _, image in batch]))
        examples += [Example(item.name, item.label, item.split, image.content_hash) for item, image in batch]
        signature_bytes += b"".join(image.signature.tobytes() for _, image in batch)
    classes = _classes(path, listing, examples)
    signatures = np.frombuffer(signature_bytes, np.uint8).reshape(len(examples), -1)
    copies = find_copies(signatures, np.array([example.label for example in examples]))
    notes = listing.notes + complete_splits(examples, copies)

    numbers = {name: number for number, name in enumerate(classes)}
    fingerprint = hashlib.sha256(json.dumps([size, classes]).encode())
    rows, counts = np.empty(len(examples), int), {}
    for split in SPLITS:
        members = [index for index, example in enumerate(examples) if example.split == split]
        if not members:
            raise InputError(
                f"{path}: too few images for a {split} split; a class needs 3 that are not near-copies of each other, "
                "unless you give the splits yourself"
            )
        # Shuffle by the hash's low bits. The high ones chose the split, so within a split they are not random.
        members.sort(key=lambda i: (examples[i].content_hash % 2**32, examples[i].content_hash, examples[i].label))
        rows[members], counts[split] = range(len(members)), len(members)
        labels = np.array([numbers[examples[index].label] for index in members], np.int32)
        np.save(folder / f"{split}.labels.npy", labels)
        np.save(folder / f"{split}.signatures.npy", signatures[members])
        fingerprint.update(json.dumps([[examples[index].content_hash for index in members], labels.tolist()]).encode())
    _write_splits(
        batches, [(example.split, row) for example, row in zip(examples, rows.tolist(), strict=True)], channels
    )
    about = {"classes": classes, "size": size, "channels": channels, "counts": counts, "notes": notes}
    (folder / "about.json").write_text(json.dumps(about | {"fingerprint": fingerprint.hexdigest()[:32]}))


def _write_splits(batches: list[Path], places: list[tuple[str, int]], channels: int) -> None:
    """Write each image to its row of its split's file. Not by a memory map, where a full disk would be a SIGBUS."""
    remaining = iter(places)
    with ExitStack() as stack:
        files = {split: stack.enter_context(batches[0].with_name(f"{split}.pixels").open("wb")) for split in SPLITS}
        for batch in batches:
            for image, (split, row) in zip(np.load(batch), remaining, strict=False):
                content = with_channels(image, channels).tobytes()
                files[split].seek(row * len(content))
                files[split].write(content)
            batch.unlink()
