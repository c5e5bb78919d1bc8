import zlib

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def write_images():
    """Fills folders with distinct noisy PNGs. The nth folder name of a call is brightest in channel n."""

    def write(root, counts, side=12, mode="RGB"):
        names = list(dict.fromkeys(folder.rpartition("/")[2] for folder in counts))
        for folder, count in counts.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            random = np.random.default_rng(zlib.crc32(folder.encode()))
            for number in range(count):
                pixels = random.integers(0, 120, (side, side, 3), np.uint8)
                pixels[..., names.index(folder.rpartition("/")[2]) % 3] += 120
                Image.fromarray(pixels).convert(mode).save(root / folder / f"{number}.png")
        return root

    return write
