"""The thesis's full-size study files, and the script that builds their data."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from hpsearch import InputError, Study
from hpsearch.api.plan import read_plan

FULL = Path(__file__).parents[2] / "experiments/thesis/full"
FEW = {"train": 2, "val": 1, "test": 1}


@pytest.fixture
def script(experiment):
    return experiment("thesis/full/make_subset.py")


@pytest.fixture
def imagenet(script, tmp_path):
    """The 50 classes and one other, with a sorted and a flat validation set, and both forms of its labels."""
    root, rng = tmp_path / "imagenet", np.random.default_rng(0)
    wnids = rng.permutation([*script.classes(), "n01440764"]).tolist()
    kit_order = rng.permutation(wnids).tolist()
    for folder in ("flat", "kit/data", *(f"{split}/{wnid}" for split in ("train", "val") for wnid in wnids)):
        (root / folder).mkdir(parents=True)
    rows = ["ImageId,PredictionString"]
    for number, wnid in enumerate(wnids, 1):
        stem = f"ILSVRC2012_val_{number:08}"
        for name in (f"val/{wnid}/{stem}", *(f"train/{wnid}/{wnid}_{image}" for image in range(4))):
            Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(root / f"{name}.JPEG")
        (root / f"train/{wnid}/._{wnid}_0.JPEG").write_text("left by macOS")
        shutil.copy(root / f"val/{wnid}/{stem}.JPEG", root / "flat")
        rows.append(f"{stem},{wnid} 1 2 3 4 {wnid} 5 6 7 8 ")
    (root / "LOC_val_solution.csv").write_text("\n".join(rows))
    synsets = np.array(list(enumerate(kit_order, 1)), [("ILSVRC2012_ID", object), ("WNID", object)])
    savemat(root / "kit/data/meta.mat", {"synsets": synsets[:, None]})
    truth = "".join(f"{kit_order.index(wnid) + 1}\n" for wnid in wnids)
    (root / "kit/data/ILSVRC2012_validation_ground_truth.txt").write_text(truth)
    return root


@pytest.fixture
def subset(script, imagenet, tmp_path):
    script.make_subset(imagenet / "train", imagenet / "val", None, tmp_path / "subset", FEW)
    return tmp_path / "subset"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.JPEG")}


def configs(plan):
    """Every configuration that the study trains."""
    study, asked = Study.from_settings(plan.settings, plan.strategy, None), []
    while job := study.ask():
        assert job.epochs == range(1, 101)
        asked.append(job.config)
        study.tell(job.trial, 1, {"val_accuracy": 0.0})
        study.finish(job.trial)
    return asked


def test_the_subset_has_each_class_in_separate_splits(script, imagenet, subset):
    assert len(set(script.classes().values())) == 50
    assert len(contents(subset)) == 50 * 4
    for wnid, name in script.classes().items():
        train, val, test = ({path.name for path in (subset / split / name).iterdir()} for split in FEW)
        assert (len(train), len(test), len(train | test)) == (2, 1, 3)
        assert all(file.startswith(wnid) for file in train | test)
        assert val == {path.name for path in (imagenet / "val" / wnid).iterdir()}


@pytest.mark.parametrize("labels", ["LOC_val_solution.csv", "kit"])
def test_a_flat_validation_set_gives_the_same_subset(script, imagenet, subset, tmp_path, labels):
    script.make_subset(imagenet / "train", imagenet / "flat", imagenet / labels, tmp_path / "again", FEW)
    assert contents(tmp_path / "again") == contents(subset)


def test_bad_input_is_named_and_writes_nothing(script, imagenet, run_script, tmp_path):
    train, flat, out = imagenet / "train", imagenet / "flat", tmp_path / "out"
    with pytest.raises(InputError, match="give --labels"):
        script.make_subset(train, flat, None, out, FEW)
    with pytest.raises(InputError, match="development kit's folder"):
        script.make_subset(train, flat, imagenet / "kit/data/ILSVRC2012_validation_ground_truth.txt", out, FEW)
    with pytest.raises(InputError, match="already exists"):
        script.make_subset(train, imagenet / "val", None, flat, FEW)
    said = run_script("thesis/full/make_subset.py", train, imagenet / "val", "--out", out, status=2)
    assert said == f"{train}: found 4 images of n09193705 (alp), and 650 are needed\n"
    assert list(tmp_path.iterdir()) == [imagenet]


def test_each_study_has_its_trials_and_trains_on_every_training_image(subset):
    sizes = {"grid": 288, "learning-rates": 45, "augmentation": 3, "normalisation-dropout": 10, "batch-size": 18}
    assert {file.stem for file in FULL.glob("*.yaml")} == set(sizes)
    for name, size in sizes.items():
        plan = read_plan(FULL / f"{name}.yaml", {"data": subset})
        assert plan.images.counts == {split: 50 * count for split, count in FEW.items()}
        asked = configs(plan)
        assert len(asked) == len({str(sorted(config.items())) for config in asked}) == size
        fixed = {(each["depth"], each["momentum"], each["schedule"], each["patience"]) for each in asked}
        assert fixed == {(19, 0, "plateau", 13 if name == "grid" else None)}


def test_the_grids_four_networks_have_the_thesiss_weight_counts(subset):
    from hpsearch.models.vgg.network import Network

    plan = read_plan(FULL / "grid.yaml", {"data": subset})
    shape = plan.images.size, plan.images.channels, len(plan.images.classes)
    counts = {sum(weight.size for weight in Network.of(config, *shape).layout(True)) for config in configs(plan)}
    assert sorted(counts) == pytest.approx([12e6, 20e6, 33e6, 69e6], abs=1e6)
