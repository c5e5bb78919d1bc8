"""Time and memory of decoding photographs into the cache, at 3,000 and 30,000 images.

    python experiments/speed/image_cache.py CLASS_FOLDERS [SIZE]

The photographs are linked over and over to reach each count; every link is decoded. Each count runs in its own process.
"""

import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from hpsearch.images.data import list_images, load_images


def measure(photographs: Path, count: int, size: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        folder = Path(scratch, "images")
        for number, item in enumerate(islice(cycle(list_images(photographs.absolute()).items), count)):
            link = folder / item.label / f"{number}{Path(item.name).suffix}"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(item.source)
        seconds = []
        for _ in "first", "again":
            start = time.perf_counter()
            data = load_images(folder, size)
            seconds.append(time.perf_counter() - start)
        disk = sum(file.stat().st_size for file in data.folder.iterdir())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"| {count:,} | {seconds[0]:.1f} s | {seconds[1]:.2f} s | {peak / 1e6:.0f} MB | {disk / 1e9:.2f} GB |"


if __name__ == "__main__":
    print("| images | first run | later runs | peak memory | cache |\n|---|---|---|---|---|")
    for count in 3_000, 30_000:
        with ProcessPoolExecutor(1) as pool:
            print(pool.submit(measure, Path(sys.argv[1]), count, int([*sys.argv, 224][2])).result(), flush=True)
