"""Checks that hpsearch trains rightly on this machine's GPU, and times it beside plain `model.fit`.

    KERAS_BACKEND=jax python experiments/gpu/check.py [results] [images] [search]

It needs Keras and one back end; neither Ray nor a network. It exits with 1 if a result is wrong. `--rehearse` runs
every part on the CPU at a tiny size, to try the script itself.
"""

import argparse
import sys
import time

import results
import speed
from box import Box

PARTS = {"results": results.check, "images": speed.images_a_second, "search": speed.search}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=[*PARTS], help="by default, all")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--seed", type=int, default=0, help="of the search")
    parser.add_argument("--steps-per-execution", type=int, default=1, help="of the search's peer")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    box, began = Box(arguments.rehearse, arguments.seed, arguments.steps_per_execution), time.monotonic()
    sys.stdout.reconfigure(line_buffering=True)
    for name in arguments.parts:
        print(f"\n## {name}\n")
        PARTS[name](box)
        print(f"\n({time.monotonic() - began:.0f} s so far)")
    sys.exit(f"Wrong: {'; '.join(box.failed)}" if box.failed else 0)


if __name__ == "__main__":
    main()
