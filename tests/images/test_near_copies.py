"""Near-copies stay together, and look-alikes apart."""

import shutil
from collections import Counter, defaultdict

import keras
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from hpsearch import Study
from hpsearch.errors import InputError
from hpsearch.images import copies
from hpsearch.images.data import load_images
from hpsearch.images.decoding import decode
from hpsearch.images.splits import Example, complete_splits
from hpsearch.models.delivery import deliver_classifier
from hpsearch.models.inference import evaluate
from hpsearch.strategies import make_strategy
from hpsearch.study.objective_specs import PythonOnImagesSpec
from hpsearch.study.settings import Settings

SPLITS = ("train", "val", "test")
EDITS = {
    "whole.png": lambda image: image,
    "recompressed.jpg": lambda image: image,
    "small.webp": lambda image: image.resize((70, 50)),
    "large.jpg": lambda image: image.resize((301, 227)),
    "grey.png": ImageOps.grayscale,
    "mirrored.png": ImageOps.mirror,
    "brighter.png": lambda image: ImageEnhance.Brightness(image).enhance(1.1),
    "cropped.png": lambda image: image.crop((4, 3, 118, 87)),
}
FOUR = list(EDITS)[:4]


def photograph(number):
    pixels = np.random.default_rng(number).integers(0, 256, (7, 7, 3), np.uint8)
    return Image.fromarray(pixels).resize((120, 90), Image.Resampling.BICUBIC)


def save(folder, number, edits):
    folder.mkdir(parents=True, exist_ok=True)
    for name in edits:
        EDITS[name](photograph(number)).save(folder / f"{number}-{name}", compress_level=1)


def splits_by_photograph(root, size=16):
    """Where the files of each photograph went, as their pixels show."""
    data, found = load_images(root, size), defaultdict(set)
    numbers = {
        np.broadcast_to(decode(path, size).pixels, data.shape).tobytes(): int(path.name.partition("-")[0])
        for path in root.rglob("*.*")
    }
    for split in SPLITS:
        for image in data.split(split)[0]:
            found[numbers[image.tobytes()]].add(split)
    return found


def group_sizes(images):
    signatures = np.stack([decode(np.uint8(np.clip(image, 0, 255)), 32).signature for image in images])
    groups = copies.find_copies(signatures, np.zeros(len(images))).groups
    return sorted(np.unique(groups, return_counts=True)[1], reverse=True)


def class_counts(tmp_path, images, labels):
    """[split, class]"""
    np.savez(tmp_path / "a.npz", x=np.uint8(np.clip(images, 0, 255)), y=labels)
    data = load_images(tmp_path / "a.npz", 8)
    return np.array([np.bincount(data.split(split)[1], minlength=len(data.classes)) for split in SPLITS])


def drawn_shape(label, random):
    image, side, corner = Image.new("L", (64, 64)), random.integers(20, 30), random.integers(12, 22, 2)
    getattr(ImageDraw.Draw(image), ["ellipse", "rectangle"][label])([*corner, *(corner + side)], fill=255)
    return np.asarray(image)


def machined_part(label, random):
    surface = Image.fromarray(np.random.default_rng(0).integers(0, 200, (16, 16), np.uint8)).resize((128, 128))
    pixels = np.roll(surface, random.integers(-2, 3, 2), (0, 1)) * random.uniform(0.9, 1.1)
    top, left = random.integers(20, 100, 2)
    pixels[top : top + 6 * label, left : left + 6] = 0
    return pixels + random.normal(0, 3, pixels.shape)


def grey(number):
    return np.asarray(photograph(number).convert("L").resize((32, 32)), float)


def test_copies_of_every_kind_stay_on_one_side_whatever_the_size_and_names(tmp_path):
    for number in range(40):
        save(tmp_path / "ab"[number % 2], number, EDITS)
    found = splits_by_photograph(tmp_path)
    assert sorted(map(sorted, found.values())) == [["test"]] * 6 + [["train"]] * 28 + [["val"]] * 6
    for order, path in enumerate(sorted(tmp_path.glob("*/*"), reverse=True)):
        path.rename(path.with_name(path.name.replace("-", f"-{order:03}")))
    assert splits_by_photograph(tmp_path, 4) == splits_by_photograph(tmp_path, 100) == found


def test_arbitrary_labels_on_copied_photographs_score_by_chance(shared, tmp_path):
    for number, path in enumerate(sorted((shared / "images/flowers").glob("*/*"))[::7][:100]):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        image = Image.open(path)
        for copy, (shrink, quality) in enumerate([(1, 90), (1, 40), (2, 75), (3, 75)]):
            image.reduce(shrink).save(folder / f"{number}-{copy}.jpg", quality=quality)
    data = load_images(tmp_path, 16)
    (known, labels), (new, answers) = data.split("train"), data.split("test")
    nearest = [np.abs(known - image.astype(int)).sum(axis=(1, 2, 3)).argmin() for image in new]
    assert np.mean(labels[nearest] == answers) < 0.8
    assert data.counts == {"train": 272, "val": 64, "test": 64}


def test_copies_with_different_labels_stay_together_and_every_class_is_trained_on(tmp_path):
    for number in range(20):
        save(tmp_path / "left", number, FOUR[:2])
        save(tmp_path / "right", number, ["mirrored.png"])
    held_out = next(number for number, splits in splits_by_photograph(tmp_path).items() if "val" in splits)
    assert load_images(tmp_path, 16).counts == {"train": 42, "val": 9, "test": 9}
    assert "with different labels (20)" in load_images(tmp_path, 16).notes[0]
    save(tmp_path / "rare", held_out, ["grey.png"])
    found = splits_by_photograph(tmp_path)
    assert found[held_out] == {"train"} and all(len(splits) == 1 for splits in found.values())


def test_copies_across_the_users_splits_are_reported_and_kept_out_of_ours(tmp_path):
    for number in range(30):
        save(tmp_path / "train" / "ab"[number % 2], number, FOUR[:2])
    for number in range(20):
        save(tmp_path / "test" / "ab"[number % 2], number, ["cropped.png"])
    found = splits_by_photograph(tmp_path)
    assert all(found[number] == {"train", "test"} for number in range(20))
    assert sorted(map(sorted, (found[number] for number in range(20, 30)))) == [["train"]] * 8 + [["val"]] * 2
    assert "more than one of your splits, which flatters the scores (20)" in load_images(tmp_path, 16).notes[0]


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [
        (None, "b2f67f5eeeb8e663a32c1ff3bd9f4c90"),
        ("flowers", "e6dee8ac7aaba2c3d14469958a4e52a0"),
        ("signs", "72ae102450b93a8b4b15d74b0bfa65b0"),
    ],
)
def test_look_alikes_keep_the_splits_that_stored_studies_have(request, name, fingerprint):
    data = load_images(name and request.getfixturevalue("shared") / "images" / name, 32)
    assert (data.fingerprint, data.notes) == (fingerprint, [])


def test_one_shape_in_two_colours_and_blank_images_are_not_copies():
    assert group_sizes([grey(0)[..., None] * tint for tint in ([1, 0.5, 0.5], [0.5, 0.75, 0.5])]) == [1, 1]
    assert group_sizes([np.full((32, 32), shade) for shade in [0, *range(100)]]) == [2] + [1] * 99


def test_any_number_of_copies_make_one_group_with_few_comparisons(monkeypatch):
    compared, differences = [], copies.differences
    monkeypatch.setattr(copies, "differences", lambda *given: compared.append(len(given[1])) or differences(*given))
    many = grey(0) + np.random.default_rng(0).normal(0, 1, (2500, 32, 32)) * np.linspace(0.5, 2.5, 2500)[:, None, None]
    others = [grey(number) for number in range(1, 301)]
    assert group_sizes([*many, *others, *(image[1:, 1:] for image in others)]) == [2500] + [2] * 300
    assert sum(compared) < 8 * 3100


def test_a_chain_of_look_alikes_is_cut_and_told(tmp_path):
    scenes = [grey(number) for number in range(11)]
    film = [scenes[at] + (scenes[at + 1] - scenes[at]) * step / 20 for at in range(10) for step in range(20)]
    assert 1 < group_sizes(film)[0] < 50
    np.savez(tmp_path / "film.npz", x=np.uint8(film), y=np.arange(200) // 100)
    assert any(note.startswith("Look-alikes in two splits") for note in load_images(tmp_path / "film.npz", 8).notes)


@pytest.mark.parametrize("count", [8, 100])
def test_one_pattern_under_fresh_noise_is_a_class_and_not_one_picture(count):
    noisy = grey(0) + np.random.default_rng(0).normal(0, 7, (count, 32, 32))
    assert group_sizes([*noisy, noisy[0] + 0.5]) == [2] + [1] * (count - 1)


def test_a_giant_group_is_never_held_out(tmp_path):
    for seed in range(4):
        giant = (
            grey(100) + np.random.default_rng(seed).normal(0, 1, (40, 32, 32)) * np.linspace(0.5, 3, 40)[:, None, None]
        )
        images = np.uint8(np.clip([*giant, *map(grey, range(6))], 0, 255))
        np.savez(tmp_path / "a.npz", x=images, y=[0] * 43 + [1] * 3)
        assert load_images(tmp_path / "a.npz", 8).counts == {"train": 42, "val": 2, "test": 2}


def test_evaluate_leaves_out_near_copies_of_what_the_model_saw(tmp_path):
    for number in range(20):
        save(tmp_path / "old/train" / "ab"[number % 2], number, ["whole.png"])
        save(tmp_path / "new" / "ab"[number % 2], number + 10, ["small.webp"])
    save(tmp_path / "old/test/a", 100, ["whole.png"])
    data, study = load_images(tmp_path / "old", 8), tmp_path / "study"
    model = keras.Sequential([keras.Input(data.shape), keras.layers.Flatten(), keras.layers.Dense(2)])
    deliver_classifier(model, data, study)
    settings = Settings(
        parameters={"x": 1},
        goal="maximize",
        objective=PythonOnImagesSpec(data=str(tmp_path / "old")),
        fingerprint=data.fingerprint,
    )
    Study.from_settings(settings, make_strategy("manual")[1], study).close()
    _, classes, notes = evaluate(study, tmp_path / "new")
    assert classes.images.sum() == 10 and notes[0].startswith("10 images trained or chose this model")
    assert np.load(study / "seen.npy").shape == (20,)  # nothing that shows an image

    shutil.rmtree(tmp_path / "old/train/b")
    assert evaluate(study, tmp_path / "new")[2][0].startswith("Only exact copies")
    assert evaluate(study, tmp_path / "new")[1].images.sum() == 20
    with pytest.raises(InputError, match="all 10 images trained or chose"):
        evaluate(study, tmp_path / "old/train")


@pytest.mark.parametrize("noise", [10, 20])
def test_a_class_that_is_one_scene_under_fresh_noise_is_split_and_its_true_copies_still_are_not(tmp_path, noise):
    random = np.random.default_rng(0)
    for number in range(40):
        scene = np.asarray(photograph(number % 2)) + random.normal(0, noise, (90, 120, 3))
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        for name in ("whole.png", "recompressed.jpg"):
            Image.fromarray(np.uint8(scene.clip(0, 255))).save(folder / f"{number}-{name}", quality=95)
    assert (
        sorted(map(sorted, splits_by_photograph(tmp_path).values()))
        == [["test"]] * 6 + [["train"]] * 28 + [["val"]] * 6
    )


def test_a_class_that_is_copies_of_one_photograph_cannot_be_split(tmp_path):
    for number in range(2):
        save(tmp_path / "ab"[number], number, list(EDITS)[:5])
    with pytest.raises(InputError, match="too few images"):
        load_images(tmp_path, 16)


@pytest.mark.parametrize("draw", [drawn_shape, machined_part])
def test_images_that_differ_mostly_in_framing_are_split_evenly(tmp_path, draw):
    random, labels = np.random.default_rng(0), np.arange(300) % 2
    images = [draw(label, random) for label in labels]
    assert np.abs(class_counts(tmp_path, images, labels) - [[105], [22], [22]]).max() <= 8


def test_a_new_drawing_is_a_copy_only_of_the_same_drawing():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    signatures = np.stack([decode(drawn_shape(label, random), 32).signature for label in labels])
    known, new = signatures[:100], signatures[100:]
    assert copies.copies_among(known, new, labels).tolist() == [row in known.tolist() for row in new.tolist()]


def test_a_few_photographs_saved_many_times_stay_together(tmp_path):
    for number in range(6):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        for copy in range(20):
            image = photograph(number).resize((80 + 8 * copy, 60 + 6 * copy))
            image.save(folder / f"{number}-{copy}.jpg", quality=30 + copy * 7 % 20 * 3)
    assert (
        sorted(map(sorted, splits_by_photograph(tmp_path).values())) == [["test"]] * 2 + [["train"]] * 2 + [["val"]] * 2
    )


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([10] * 6 + [1] * 40, (70, 15, 15)),
        ([1] * 40 + [10] * 6, (70, 15, 15)),
        ([40] + [1] * 60, (70, 15, 15)),
        ([172, 20, 8], (172, 8, 20)),
        ([100, 100, 1], (200, 1, 0)),
    ],
)
def test_held_out_shares_count_images_and_not_groups(sizes, expected):
    groups, none = np.repeat(np.arange(len(sizes)), sizes), np.empty((0, 2), int)
    examples = [Example(str(row), "a", "train", row) for row in range(len(groups))]
    complete_splits(examples, copies.Copies(np.arange(len(groups)), groups, none, none))
    counts = Counter(example.split for example in examples)
    assert [counts[split] for split in SPLITS] == pytest.approx(expected, abs=5)
