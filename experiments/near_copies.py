"""How many near-copies are found, how many different images are joined, and how the time grows.

    python experiments/near_copies.py rates FOLDER...    # folders of class folders; the built-in sample is added
    python experiments/near_copies.py scaling

The tolerances were chosen on the even-numbered images of each set. `rates` makes copies of the odd-numbered ones, and
looks for each kind among the whole set. The sets are taken to hold no copies, so every join in them counts as false.
`scaling` makes each half of a set a class.
"""

import io
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from hpsearch.images.copies import find_copies
from hpsearch.images.data import SAMPLE, list_images
from hpsearch.images.decoding import Source, decode
from hpsearch.images.signatures import SIDE, signature

COPIES = 400


def resized(image: Image.Image, scale: float, method: int = Image.Resampling.BICUBIC) -> Image.Image:
    return image.resize((round(image.width * scale), round(image.height * scale)), method)


def cropped(image: Image.Image, left: float, top: float, right: float, bottom: float) -> Image.Image:
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def saved(image: Image.Image, kind: str = "JPEG", **options: int) -> Image.Image:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return Image.open(file)


def brightened(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(factor)


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG, quality 75": partial(saved, quality=75),
    "JPEG, quality 30": partial(saved, quality=30),
    "WebP": partial(saved, kind="WEBP"),
    "GIF": partial(saved, kind="GIF"),
    "twice the size": partial(resized, scale=2),
    "3/4 of the size, as JPEG": lambda image: saved(resized(image, 0.75), quality=85),
    "half the size": partial(resized, scale=0.5),
    "0.8 of the size, unsmoothed": partial(resized, scale=0.8, method=Image.Resampling.NEAREST),
    "grey": ImageOps.grayscale,
    "mirrored": ImageOps.mirror,
    "10% brighter": partial(brightened, factor=1.1),
    "25% brighter": partial(brightened, factor=1.25),
    "2% off each side": lambda image: cropped(image, *[0.02] * 4),
    "5% off each side": lambda image: cropped(image, *[0.05] * 4),
    "5% off two sides": lambda image: cropped(image, 0.05, 0, 0, 0.05),
    "10% off each side": lambda image: cropped(image, *[0.1] * 4),
    "mirrored, 3% off, brighter, JPEG": lambda image: saved(
        brightened(cropped(ImageOps.mirror(image), *[0.03] * 4), 1.1), quality=75
    ),
    "turned by 5°": lambda image: image.rotate(5, Image.Resampling.BICUBIC),
}


def signature_of_copy(source: Source, edit: Callable[[Image.Image], Image.Image], file: Path) -> np.ndarray:
    copy = edit(Image.open(source) if isinstance(source, Path) else Image.fromarray(source))
    if copy.format:
        file.write_bytes(copy.fp.getvalue())
    return decode(file if copy.format else np.asarray(copy), SIDE).signature


def rates(path: Path, scratch: Path) -> dict[str, str]:
    items = list_images(path).items
    sources, labels = [item.source for item in items], np.array([item.label for item in items])
    originals = np.stack([decode(source, SIDE).signature for source in sources])
    rows = np.arange(1, len(sources), 2)
    rows = rows[np.linspace(0, len(rows) - 1, min(COPIES, len(rows))).astype(int)]
    sizes = np.unique(find_copies(originals, labels).groups, return_counts=True)[1]
    column = {
        "images": f"{len(sources):,}",
        "of them joined to another": f"{sizes[sizes > 1].sum():,}",
        "largest group": f"{sizes.max():,}",
        "copies of each kind": f"{len(rows):,}",
    }
    for name, edit in EDITS.items():
        copies = [signature_of_copy(sources[row], edit, scratch / "copy") for row in rows]
        groups = find_copies(np.vstack([originals, *copies]), np.concatenate([labels, labels[rows]])).groups
        column[name] = f"{np.mean(groups[rows] == groups[len(sources) :]):.1%}"
    return column


def awkward_sets(count: int) -> Iterator[tuple[str, Iterator[np.ndarray]]]:
    random = np.random.default_rng(0)
    clothes = [item for item in list_images(SAMPLE).items if item.label == "Trouser"]

    def scene() -> np.ndarray:
        return np.asarray(resized(Image.fromarray(random.integers(0, 256, (8, 8), np.uint8)), 4))

    def noisy(pixels: np.ndarray, strength: float = 2) -> np.ndarray:
        return pixels + random.normal(0, strength, pixels.shape)

    def blends() -> Iterator[np.ndarray]:
        for chosen in random.integers(len(clothes), size=(count, 2)):
            yield np.mean([clothes[row].source for row in chosen], axis=0)

    def film() -> Iterator[np.ndarray]:
        end = scene()
        for _ in range(count // 50):
            start, end = end, scene()
            yield from (start * (1 - step / 50) + end * (step / 50) for step in range(50))

    one = scene()
    yield "different pictures", (scene() for _ in range(count))
    yield "four copies of each", (noisy(pixels) for _ in range(count // 4) for pixels in [scene()] * 4)
    yield "copies of one picture", (noisy(one, random.uniform(0.5, 3)) for _ in range(count))
    yield "one scene under fresh noise", (noisy(one) for _ in range(count))
    yield "blank, with noise", (noisy(np.full((SIDE, SIDE), 128)) for _ in range(count))
    yield "look-alikes: blends of two trousers", blends()
    yield "one chain: a slow film", film()


def scaling() -> None:
    print("| set | images | CPU seconds | groups | largest group |\n|---|---|---|---|---|")
    for count in 10_000, 100_000:
        for name, images in awkward_sets(count):
            sketches = (Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize((SIDE, SIDE)) for pixels in images)
            signatures = np.stack([signature(sketch) for sketch in sketches])
            start = time.process_time()
            sizes = np.unique(find_copies(signatures, 2 * np.arange(count) // count).groups, return_counts=True)[1]
            seconds = time.process_time() - start
            print(f"| {name} | {count:,} | {seconds:.1f} | {len(sizes):,} | {sizes.max():,} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["scaling"]:
        scaling()
    elif sys.argv[1:2] == ["rates"]:
        with tempfile.TemporaryDirectory() as folder:
            columns = {path.stem: rates(path, Path(folder)) for path in [*map(Path, sys.argv[2:]), SAMPLE]}
        print(f"| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
        for row in columns[SAMPLE.stem]:
            print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")
    else:
        sys.exit(__doc__)
