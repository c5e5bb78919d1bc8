import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from hpsearch.errors import InputError
from hpsearch.images import data as module
from hpsearch.images.data import SAMPLE, ImageData, load_images

SPLITS = ("train", "val", "test")


def contents(data, split):
    images, labels = data.split(split)
    return [(image.tobytes(), data.classes[label]) for image, label in zip(images, labels, strict=True)]


def test_the_sample():
    data = load_images(None, None)
    assert SAMPLE.stat().st_size < 5_000_000
    assert (data.counts, data.shape, data.notes) == ({"train": 7000, "val": 1500, "test": 2000}, (32, 32, 1), [])
    assert data.classes[:2] == ["T-shirt/top", "Trouser"]
    assert np.bincount(data.split("test")[1]).tolist() == [200] * 10


def test_every_image_lands_once_with_its_label_in_stratified_splits(tmp_path, write_images):
    data = load_images(write_images(tmp_path, {"a": 100, "b": 20}), 12)
    files = [(Image.open(path).tobytes(), path.parent.name) for path in tmp_path.glob("*/*")]
    assert sorted(pair for split in SPLITS for pair in contents(data, split)) == sorted(files)
    assert [np.bincount(data.split(split)[1]).tolist() for split in SPLITS] == [[70, 14], [15, 3], [15, 3]]
    images, labels = pickle.loads(pickle.dumps(data)).split("train")
    assert isinstance(images, np.memmap) and (images.dtype, labels.dtype) == (np.uint8, np.int32)


def test_splits_do_not_depend_on_image_size(tmp_path, write_images):
    write_images(tmp_path, {"a": 20, "b": 20})
    large, small = (load_images(tmp_path, size).split("test")[0] for size in (12, 6))
    for whole, halved in zip(large, small, strict=True):
        assert np.array_equal(Image.fromarray(whole).resize((6, 6), Image.Resampling.BICUBIC), halved)


def test_one_channel_only_when_every_image_is_grey(tmp_path, write_images):
    write_images(tmp_path, {"a": 10, "b": 10}, mode="L")
    assert load_images(tmp_path, 12).channels == 1
    Image.new("RGB", (5, 9), "red").save(tmp_path / "b/z.png")
    mixed = load_images(tmp_path, 12)
    grey = Image.open(tmp_path / "a/0.png").convert("RGB").tobytes()
    assert mixed.channels == 3 and any((grey, "a") in contents(mixed, split) for split in SPLITS)


@pytest.mark.parametrize(("side", "gpu", "size"), [(64, False, 32), (64, True, 64), (200, True, 128), (12, True, 32)])
def test_default_size(tmp_path, write_images, side, gpu, size):
    assert load_images(write_images(tmp_path, {"a": 3, "b": 3}, side), None, gpu).size == size


def test_class_names_are_kept_and_hidden_things_skipped(tmp_path, write_images):
    names = ["1", "2", "10", "beyaz gül", "train", "猫"]
    write_images(tmp_path, dict.fromkeys([*names, ".git", "__MACOSX", "1/.ipynb_checkpoints", "2/deeper"], 3))
    (tmp_path / "1/._0.png").write_bytes(b"resource fork")
    (tmp_path / "2/deeper/loop").symlink_to(tmp_path / "2")
    data = load_images(tmp_path, 8)
    assert (data.classes, sum(data.counts.values()), data.notes) == (names, 21, [])


@pytest.mark.parametrize("names", [("Train", "valid", "TEST"), ("training_set", "Validation", "test_set")])
def test_the_users_splits_are_kept(tmp_path, write_images, names):
    write_images(
        tmp_path, {f"{name}/{label}": count for name, count in zip(names, (4, 3, 2), strict=True) for label in "ab"}
    )
    assert load_images(tmp_path, 8).counts == {"train": 8, "val": 6, "test": 4}


def test_an_unlabelled_test_folder_is_left_out_and_a_test_split_made_from_training(tmp_path, write_images):
    data = load_images(write_images(tmp_path, {"train/a": 20, "train/b": 20, "val/a": 2, "val/b": 2, "test": 5}), 8)
    assert data.counts == {"train": 34, "val": 4, "test": 6}
    assert data.notes == ["Left out folders that are not a split with classes in it (1): test"]


def test_damaged_files_are_named_and_sources_never_change(tmp_path, write_images):
    write_images(tmp_path, {"a": 5, "b": 5})
    (tmp_path / "a/cut.png").write_bytes((tmp_path / "a/0.png").read_bytes()[:200])
    (tmp_path / "b/notes.txt").write_text("x")
    before = {path: path.stat().st_ctime_ns for path in tmp_path.rglob("*")}
    for data in load_images(tmp_path, 8), load_images(tmp_path, 8):
        assert sum(data.counts.values()) == 10
        assert "(1): b/notes.txt" in data.notes[0] and "(1): a/cut.png (image file is truncated)" in data.notes[1]
    assert before == {path: path.stat().st_ctime_ns for path in tmp_path.rglob("*")}


def test_identical_images_stay_on_one_side_of_our_splits(tmp_path, write_images):
    write_images(tmp_path, {"a": 20, "b": 20})
    for path in list(tmp_path.glob("*/*")):
        Image.open(path).save(path.with_suffix(".bmp"))
    shutil.copy(tmp_path / "a/0.png", tmp_path / "b/stray.png")
    data = load_images(tmp_path, 8)
    train, val, test = ({image for image, _ in contents(data, split)} for split in SPLITS)
    assert val and test and not (train & val or train & test or val & test)
    assert len(data.notes) == 1 and "different labels (1)" in data.notes[0] and "b/stray.png" in data.notes[0]


def test_identical_images_across_the_users_splits_are_reported_and_kept_out_of_ours(tmp_path, write_images):
    write_images(tmp_path, {"train/a": 10, "train/b": 10})
    shutil.copytree(tmp_path / "train/a", tmp_path / "test/a")
    data = load_images(tmp_path, 8)
    assert "more than one of your splits" in data.notes[0] and "(10): " in data.notes[0]
    assert {label for _, label in contents(data, "val")} == {"b"}


def test_tiny_classes_are_trained_on_first(tmp_path, write_images):
    data = load_images(write_images(tmp_path, {"many": 20, "one": 1, "three": 3, "two": 2}), 8)
    counts = [np.bincount(data.split(split)[1], minlength=4).tolist() for split in SPLITS]
    assert counts == [[14, 1, 1, 1], [3, 0, 1, 1], [3, 0, 1, 0]]
    assert data.notes[0].endswith("(2): one, two")


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({}, "no such folder"),
        ({"a": 0}, "no images found"),
        ({".": 3}, "not in class folders"),
        ({"a": 5, "b": 0}, "only one class, 'a'"),
        ({"a": 2, "b": 1}, "too few images for a test split"),
        ({"train/cat": 3, "train/dog": 3, "val/Cats": 1}, "val/Cats/0.png .* did you mean 'cat'"),
        ({"train/a": 3, "val/a": 1, "valid/a": 1}, "both val/ and valid/"),
        ({"val/a": 3, "test/a": 3}, "no labelled training images"),
        ({"train": 5, "test1": 5}, "test1/, train/ look like splits, but have no class folders"),
        ({"train/steam": 3, "bus": 3}, "train/ looks like a split, but bus"),
    ],
)
def test_bad_layouts(tmp_path, write_images, layout, message):
    with pytest.raises(InputError, match=message):
        load_images(write_images(tmp_path / "data", layout), 8)


def test_the_fingerprint_follows_content_labels_and_size_but_not_names(tmp_path, write_images):
    first = load_images(write_images(tmp_path / "first", {"a": 8, "b": 8}), 8)
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy")
    (copy / "a/0.png").rename(copy / "a/z.png")
    assert load_images(copy, 8).fingerprint == first.fingerprint
    assert contents(load_images(copy, 8), "train") == contents(first, "train")
    assert load_images(copy, 9).fingerprint != first.fingerprint
    (copy / "a/z.png").rename(copy / "b/z.png")
    assert load_images(copy, 8).fingerprint != first.fingerprint


class TestCache:
    @pytest.fixture
    def folder(self, tmp_path, write_images, monkeypatch):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        return write_images(tmp_path / "data", {"a": 5, "b": 5})

    def test_concurrent_and_later_runs_decode_once(self, folder, monkeypatch):
        calls, decode_all = [], module.decode_all
        monkeypatch.setattr(module, "decode_all", lambda *given: calls.append(1) or decode_all(*given))
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _: load_images(folder, 8), range(8)))
        assert len(calls) == 1 and all(result == results[0] for result in results)

    def test_an_edit_that_keeps_length_and_date_is_noticed(self, folder):
        path = folder / "a/flat.bmp"
        Image.new("RGB", (8, 8), "red").save(path)
        before, status = load_images(folder, 8), path.stat()
        Image.new("RGB", (8, 8), "blue").save(path)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert load_images(folder, 8).fingerprint != before.fingerprint

    def test_a_killed_run_leaves_nothing_that_is_used(self, folder, tmp_path):
        script = "import os, sys; from hpsearch.images import data; data._write_splits = lambda *_: os._exit(9); "
        assert (
            subprocess.run([sys.executable, "-c", script + "data.load_images(sys.argv[1], 8)", folder]).returncode == 9
        )
        assert list(tmp_path.glob("cache/*/*/*.partial"))
        assert len(contents(load_images(folder, 8), "train")) == 6
        assert not list(tmp_path.glob("cache/*/*/*.partial"))

    def test_only_entries_long_unused_are_removed(self, folder):
        old, used = load_images(folder, 8), load_images(folder, 9)
        for data in old, used:
            os.utime(data.folder, (0, 0))
        used.split("val")
        load_images(folder, 10)
        assert (old.folder.exists(), used.folder.exists()) == (False, True)

    def test_an_entry_can_be_shipped(self, folder, tmp_path):
        data = load_images(folder, 8)
        shipped = ImageData.open(shutil.copytree(data.folder, tmp_path / "elsewhere"))
        assert contents(shipped, "val") == contents(data, "val")
