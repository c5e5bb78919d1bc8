"""Copies the thesis's 50 classes out of ImageNet (ILSVRC 2012), which is only read.

    python experiments/thesis/full/make_subset.py IMAGENET/train IMAGENET/val [--labels LABELS]

Each class gets 600 training images at random, and its 50 validation images. It also gets 50 more of ImageNet's training
images as a test split, since hpsearch would otherwise take one out of the 600.
"""

import argparse
import csv
import random
import shutil
import tempfile
from pathlib import Path

from scipy.io import loadmat

from hpsearch import InputError

HERE = Path(__file__).parent
COUNTS = {"train": 600, "val": 50, "test": 50}


def classes() -> dict[str, str]:
    """Each class's name, by its WordNet id."""
    with (HERE / "classes.csv").open() as file:
        return {row["wnid"]: row["name"] for row in csv.DictReader(file)}


def images_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".jpeg", ".jpg"))


def read_labels(labels: Path) -> dict[str, str]:
    """The WordNet id of each validation image, by its name without the suffix."""
    if labels.is_dir():
        # The kit numbers the classes in an order of its own, not in that of their WordNet ids.
        with (labels / "data/meta.mat").open("rb") as file:
            wnids = {int(synset[0]): str(synset[1]) for synset in loadmat(file, squeeze_me=True)["synsets"]}
        numbers = (labels / "data/ILSVRC2012_validation_ground_truth.txt").read_text().split()
        return {f"ILSVRC2012_val_{image:08}": wnids[int(number)] for image, number in enumerate(numbers, 1)}
    with labels.open(encoding="utf-8-sig", errors="replace") as file:
        rows = csv.DictReader(file)
        if rows.fieldnames != ["ImageId", "PredictionString"]:
            raise InputError(f"{labels}: expected Kaggle's LOC_val_solution.csv, or the development kit's folder")
        return {row["ImageId"]: row["PredictionString"].partition(" ")[0] for row in rows}


def choose(train: Path, val: Path, labels: Path | None, counts: dict[str, int]) -> dict[Path, list[Path]]:
    """The images for each folder of the subset. Every copy of ImageNet gives the same ones."""
    flat = images_in(val)
    if flat and not labels:
        raise InputError(f"{val}: its images are not in class folders, so give --labels")
    wnid_of = read_labels(labels) if labels else {}
    chosen = {}
    for wnid, name in classes().items():
        training = images_in(train / wnid)
        validation = images_in(val / wnid) + [path for path in flat if wnid_of.get(path.stem) == wnid]
        for folder, images, needed in (
            (train, training, counts["train"] + counts["test"]),
            (val, validation, counts["val"]),
        ):
            if len(images) < needed:
                raise InputError(f"{folder}: found {len(images)} images of {wnid} ({name}), and {needed} are needed")
        random.Random(wnid).shuffle(training)
        chosen[Path("train", name)] = training[: counts["train"]]
        chosen[Path("test", name)] = training[counts["train"] :][: counts["test"]]
        chosen[Path("val", name)] = validation[: counts["val"]]
    return chosen


def make_subset(train: Path, val: Path, labels: Path | None, out: Path, counts: dict[str, int] = COUNTS) -> None:
    if out.exists():
        raise InputError(f"{out}: already exists; delete it, or give another --out")
    chosen = choose(train, val, labels, counts)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:  # so that half a subset is never trained on
        subset = Path(scratch, "subset")
        for folder, images in chosen.items():
            (subset / folder).mkdir(parents=True)
            for image in images:
                shutil.copyfile(image, subset / folder / image.name)
        subset.rename(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path, help="holds a folder for each class, such as n01440764")
    parser.add_argument("val", type=Path, help="holds such folders too, or all its images side by side")
    parser.add_argument("--labels", type=Path, help="for the latter: LOC_val_solution.csv or ILSVRC2012_devkit_t12/")
    parser.add_argument("--out", type=Path, default=HERE / "imagenet50", help="default: where the study files look")
    arguments = parser.parse_args()
    try:
        make_subset(**vars(arguments))
    except (InputError, OSError) as error:
        parser.exit(2, f"{error}\n")
    print(f"Wrote {arguments.out}")


if __name__ == "__main__":
    main()
