"""Rebuild the sample of Fashion-MNIST that ships in the package.

    python experiments/make_sample.py /usr/share/datasets/fashion-mnist

The folder holds the four official files; Debian's dataset-fashion-mnist installs them there.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

from hpsearch.images.data import SAMPLE

CLASSES = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
# Each split's official file, and the slice that it takes of each class's shuffled images.
SPLITS = {"train": ("train", slice(700)), "val": ("train", slice(700, 850)), "test": ("t10k", slice(200))}


def read(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def main(folder: Path) -> None:
    arrays = {"classes": np.array(CLASSES)}
    for split, (stem, places) in SPLITS.items():
        images = read(folder / f"{stem}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        labels = read(folder / f"{stem}-labels-idx1-ubyte.gz", 8)
        order = np.random.default_rng(0).permutation(len(labels))
        rows = np.concatenate([order[labels[order] == label][places] for label in range(len(CLASSES))])
        arrays |= {f"x_{split}": images[rows], f"y_{split}": labels[rows]}
    np.savez_compressed(SAMPLE, **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
