import numpy as np
import pytest

from hpsearch.errors import InputError
from hpsearch.images.data import list_images, load_images

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)
LABELS = np.arange(12) % 2


def listed(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    items = list_images(tmp_path / "labels.csv").items
    return [(item.source.relative_to(tmp_path).as_posix(), item.label, item.split) for item in items]


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na/1.jpg,007\nb/2.png,NA\n",
        "a/1.jpg,007\nb/2.png,NA",
        "\ufeffFile name;Class\r\na\\1.jpg;007\r\n;\r\nb\\2.png;NA\r\n",
        "sep=;\nMy photos, 2024;;\n\nid;Label;image\n1;007;a/1.jpg\n2;NA;b/2.png\n",
        'resim\ttür\t\n"a/1.jpg"\t"007"\t\nb/2.png\tNA\t\n',
        " path , label \r a/1.jpg , 007 \r b/2.png , NA \r",
        ",path,label,note\n0,a/1.jpg,007,a; b\n,path,label,note\n1,b/2.png,NA\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert listed(tmp_path, text) == [("a/1.jpg", "007", "train"), ("b/2.png", "NA", "train")]


def test_a_split_column(tmp_path):
    rows = listed(tmp_path, "file,kind,set\n1.jpg,a,Training\n2.jpg,a,valid\n3.jpg,a,test\n")
    assert [split for *_, split in rows] == ["train", "val", "test"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n1.jpg,gül\n".encode("cp1252"), "CSV UTF-8"),
        ("id,label\n1,cat\n", "column of image files"),
        ("path,colour,shape\n1.jpg,red,round\n", "which column"),
        ("path,label\n1.jpg,cat\n2.jpg,Cat\n", "line 3: 'Cat' and 'cat'"),
        ("path,label\n1.jpg,cat, tabby\n", "line 2: more cells"),
        ('path,label\n1.jpg,"cat\n2.jpg,dog\n', "line 3: a quote"),
        ("path,label,split\n1.jpg,cat,fold1\n", "line 2: unknown split 'fold1'"),
    ],
)
def test_ambiguous_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        listed(tmp_path, text)


def test_a_table_gives_the_same_data_as_its_folder(tmp_path, write_images):
    write_images(tmp_path / "images", {"a": 6, "b": 6})
    rows = [f"{path.relative_to(tmp_path)},{path.parent.name}" for path in tmp_path.glob("images/*/*")]
    (tmp_path / "all.csv").write_text("\n".join(["path,label", *rows, "gone.png,a", "images/a/0.png,", "Total,12"]))
    data = load_images(tmp_path / "all.csv", 8)
    assert data.fingerprint == load_images(tmp_path / "images", 8).fingerprint
    assert [note.rpartition("(1): ")[2] for note in data.notes] == [
        "line 15",
        "line 16",
        "gone.png (No such file or directory)",
    ]


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": PIXELS / 255, "labels": LABELS[:, None]},
        {"X_train": PIXELS.astype(np.float32), "Y_train": np.eye(2)[LABELS]},
        {"arr_0": PIXELS.transpose(0, 3, 1, 2), "arr_1": LABELS.astype("S")},
        {"train_images": PIXELS.astype(np.uint16) * 257, "train_labels": LABELS.astype(float)},
    ],
)
def test_arrays_in_their_usual_forms(tmp_path, arrays):
    np.savez(tmp_path / "plain.npz", x=PIXELS, y=LABELS)
    np.savez(tmp_path / "other.npz", **arrays)
    plain, other = (load_images(tmp_path / name, 8) for name in ("plain.npz", "other.npz"))
    assert other.fingerprint == plain.fingerprint
    assert all(image.tolist() in PIXELS[label::2].tolist() for image, label in zip(*other.split("train"), strict=True))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS}, "in pairs"),
        ({"x": PIXELS, "y": LABELS[:5]}, "12 images but y 5 labels"),
        ({"x": PIXELS / 127.5 - 1, "y": LABELS}, "from -1 to 1"),
        ({"x": PIXELS * np.nan, "y": LABELS}, "from nan"),
        ({"x": PIXELS.reshape(12, -1), "y": LABELS}, "of shape"),
        ({"x": PIXELS, "y": LABELS / 3}, "whole numbers"),
        ({"x": PIXELS, "y": LABELS + 1, "classes": ["a", "b"]}, "from 0 to 1"),
        ({"x": PIXELS, "y": LABELS.astype(object)}, "plain arrays"),
        ({"x": PIXELS, "y": LABELS, "data": PIXELS}, "both"),
    ],
)
def test_bad_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_images(tmp_path / "bad.npz", 8)
