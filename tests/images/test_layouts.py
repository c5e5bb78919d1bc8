"""The user's splits and labels, in the layouts that data sets come in."""

import numpy as np
import pytest

from hpsearch.errors import InputError
from hpsearch.images.data import list_images, load_images

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 8), np.uint8)


def touch(root, files):
    for file in files.split():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    return root


def in_folders(root, folders):
    """`folder:label:split` for each, as it is read."""
    touch(root, " ".join(f"{entry.partition(':')[0]}/1.png" for entry in folders.split()))
    return {f"{item.name.removesuffix('/1.png')}:{item.label}:{item.split}" for item in list_images(root).items}


def in_table(root, text, files="", name="labels.csv"):
    (touch(root, files) / name).write_text(text.replace(" ", "\n"))
    items = list_images(root / name).items
    return " ".join(f"{item.source.relative_to(root).as_posix()}:{item.label}:{item.split}" for item in items)


@pytest.mark.parametrize(
    "folders",
    [
        "daisy/train:daisy:train daisy/val:daisy:val daisy/Test:daisy:test rose/train:rose:train",
        "a/a_train:a:train a/a_test:a:test b/b_train:b:train b/b_test:b:test",
        "a/x/train/images:a:train a/x/test/images:a:test b/x/train/images:b:train",
        "train/a/train:a:train train/a/val:a:val train/b/train:b:train train/b/val:b:val",
        "training/a:a:train training/b:b:train validation/a:a:val evaluation/a:a:test",
        "training/a:a:train training/b:b:train evaluation/a:a:val",
        "a/training:a:train a/validation:a:val a/evaluation:a:test b/training:b:train",
        "train/a:a:train train/b:b:train val/a:a:val test/a:a:test holdout/a trainval/a TrainOld/a evaluation/a",
        "TrainData/a:a:train TrainData/b:b:train ValData/a:a:val TestData/a:a:test",
        "trainingimages/a:a:train trainingimages/b:b:train holdout/a:a:test",
        "trainval/a:a:train trainval/b:b:train test/a:a:test",
        "seg_train/seg_train/a:a:train seg_train/seg_train/b:b:train seg_test/seg_test/a:a:test seg_pred/seg_pred",
        "train/images/a:a:train train/images/b:b:train val/images/b:b:val",
        "train/train/a:a:train train/train/b:b:train test/test",
        "archive/data/train/a:a:train archive/data/train/b:b:train archive/data/test/b:b:test",
        "photos/a:a:train photos/b:b:train",
        "train/a:a:train train/b:b:train test/a/indoors:a:test",
        # Folders inside the classes that are only named like splits.
        "a/test1:a:train a/test2:a:train b/dev1:b:train b/dev2:b:train",
        "a/field_test:a:train a/lab:a:train b/field_test:b:train b/web:b:train",
        "train/a/test_rig:a:train train/a/train:a:train train/b/test_rig:b:train test/a:a:test",
        # Classes that are only named like splits.
        "bus:bus:train train:train:train test_tube:test_tube:train",
        "bus/train:bus:train bus/test:bus:test train/train:train:train train/test:train:test",
        "train/bus:bus:train train/train:train:train test/train:train:test",
        "vehicle/train:vehicle:train vehicle/bus:vehicle:train lab/test_tube:lab:train lab/flask:lab:train",
        "valid:valid:train invalid:invalid:train contest:contest:train",
        "1:1:train 1.0:1:train 01:01:train",
    ],
)
def test_folders(tmp_path, folders):
    assert in_folders(tmp_path, folders) == {entry for entry in folders.split() if ":" in entry}


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("2023/train/a 2023/train/b 2023/test/a 2023/test/b 2024/train/a", "the folders above them or a, b below"),
        ("a/test a/x b/train b/x", "test/ looks like a split, but divides only the class 'a'"),
        ("a b train test", "test/, train/ look like splits"),
        ("train/train test/test", "test/, train/ look like splits"),
    ],
)
def test_ambiguous_folders(tmp_path, folders, message):
    with pytest.raises(InputError, match=message):
        in_folders(tmp_path, folders)


def test_a_lone_folder_is_a_class_if_the_model_knows_it(tmp_path):
    touch(tmp_path, "cat/indoors/1.png cat/outdoors/1.png")
    assert [item.label for item in list_images(tmp_path, ["cat", "dog"]).items] == ["cat", "cat"]


def test_whole_numbers_are_spelt_as_the_model_knows_them(tmp_path):
    assert [item.label for item in list_images(touch(tmp_path, "0/1.png 1.0/1.png"), ["0.0", "1"]).items] == [
        "0.0",
        "1",
    ]


def test_a_class_called_test_is_pointed_out(tmp_path):
    assert list_images(touch(tmp_path, "a/1.png b/1.png test/1.png")).notes[0].startswith("test/ is read as a class")


@pytest.mark.parametrize(
    "text",
    [
        "path,label,phase 1.jpg,a,train 2.jpg,b,train 3.jpg,a,test",
        "Usage,path,kind Training,1.jpg,a Training,2.jpg,b PublicTest,3.jpg,a",
        "path,label,dataset,stage 1.jpg,a,coco,train 2.jpg,b,voc,train 3.jpg,a,coco,test",
        "path,label,split 1.jpg,a, 2.jpg,b, 3.jpg,a,test",
        "path,label,use 1.jpg,a 2.jpg,b 3.jpg,a,test",
        *(f"path,label,{name} 1.jpg,a, 2.jpg,b, 3.jpg,a,test" for name in ("phase", "stage", "Usage", "set", "subset")),
        "path,label,where 1.jpg,a,train 2.jpg,b,train 3.jpg,a,test",
        "path,label,split,original_split 1.jpg,a,train,test 2.jpg,b,train,val 3.jpg,a,test,train",
        "id,path,label,phase test_1,1.jpg,a,train train_2,2.jpg,b,train train_3,3.jpg,a,test",
        ",path,kind,year,notes,phase 9,1.jpg,a,2020,,train 4,2.jpg,b,2020,dark,train 7,3.jpg,a,2020,,test",
        "path,label,is_test 1.jpg,a,False 2.jpg,b,False 3.jpg,a,True",
        "path,kind,is_train 1.jpg,a,1 2.jpg,b,1 3.jpg,a,0",
        "1.jpg,a,train 2.jpg,b,train 3.jpg,a,test",
        "train,a,1.jpg train,b,2.jpg test,a,3.jpg",
        "1,1.jpg,0,a,train 2,2.jpg,1,b,train 3,3.jpg,0,a,test",
        "path,a,b,phase 1.jpg,1,0,train 2.jpg,0,1,train 3.jpg,1,0,test",
        "path,a,b,test 1.jpg,1.0,0.0,0 2.jpg,0.0,1.0,0 3.jpg,1.0,0.0,1 4.jpg,0.0,0.0,0",
        "id,label,phase 1,a,train 2,b,train 3,a,test Total,3,",
        "id,a,b,phase 1.0,1e+00,0e+00,train 2.0,0e+00,1e+00,train 3.0,1e+00,0e+00,test",
        "id;a;b;phase 0;1;0;train 1;1;0;train 2;0;1;train 3;1;0;test",
        ",id,label,phase 1,1,a,train 2,2,b,train 3,3,a,test",
    ],
)
def test_one_table_written_in_many_ways(tmp_path, text):
    assert in_table(tmp_path, text, "1.jpg 2.jpg 3.jpg") == "1.jpg:a:train 2.jpg:b:train 3.jpg:a:test"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path,kind 1.jpg,train 2.jpg,bus", "1.jpg:train:train 2.jpg:bus:train"),
        ("path,bus,train 1.jpg,0,1 2.jpg,1,0", "1.jpg:train:train 2.jpg:bus:train"),
        ("1.jpg,train,test 2.jpg,bus,train", "1.jpg:train:test 2.jpg:bus:train"),
        ("path,label,on,state,valid 1.jpg,a,train,valid,1 2.jpg,b,bus,invalid,1", "1.jpg:a:train 2.jpg:b:train"),
        ("train/1.jpg,0 test_tube/2.jpg,1", "train/1.jpg:0:train test_tube/2.jpg:1:train"),
        (
            "train/train/1.jpg,train test/train/2.jpg,train test/bus/3.jpg,bus",
            "train/train/1.jpg:train:train test/train/2.jpg:train:test test/bus/3.jpg:bus:test",
        ),
        ("path,label 1.jpg,1.0 2.jpg,1 3.jpg,2.0", "1.jpg:1:train 2.jpg:1:train 3.jpg:2.0:train"),
    ],
)
def test_what_is_a_label_and_what_a_split(tmp_path, text, expected):
    assert in_table(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("name", "text", "files", "expected"),
    [
        ("labels.csv", "id,label x,0 y.1,1", "images/x.png images/y.1.JPG", "images/x.png images/y.1.JPG"),
        ("labels.csv", "id,label x.png,0 y.png,1", "images/x.png images/y.png", "images/x.png images/y.png"),
        ("labels.csv", "a/x,0 b/x,1", "a/x.png b/x.png", "a/x.png b/x.png"),
        ("labels.csv", "id,label 1,0 2,1", "one/1.png all/1.png all/2.png", "all/1.png all/2.png"),
        ("train.csv", "id,label 1,0 2,1", "train/1.png train/2.png test/1.png test/2.png", "train/1.png train/2.png"),
    ],
)
def test_ids_are_found_below_the_table(tmp_path, name, text, files, expected):
    assert in_table(tmp_path, text, files, name) == "{}:0:train {}:1:train".format(*expected.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label x,a", "'x' could be any of one/x.png, two/x.png"),
        ("path,label,phase 1.jpg,a,learn 2.jpg,b,test", "line 2: unknown split 'learn'"),
        ("path,label,phase 1.jpg,a,train 2.jpg,b, 3.jpg,a,test", "line 3: no split is given"),
        ("path,label,fold1,fold2 1.jpg,a,train,test 2.jpg,b,test,train", "line 2: two columns give different splits"),
        ("path,a,b 1.jpg,1,0 2.jpg,1,1", r"line 3: has several labels \(a, b\)"),
        ("path,kind,male,female 1.jpg,a,1,0 2.jpg,a,0,1 3.jpg,b,0,1", "which column holds the labels"),
        ("path,phase 1.jpg,train 2.jpg,test", "which column holds the labels"),
        ("path,diagnosis,hospital 1.jpg,a,X 2.jpg,b,Y 3.jpg,,X 4.jpg,,Y 5.jpg,,X", "which column holds the labels"),
        ("path,age,sex 1.jpg,20,M 2.jpg,21,F 3.jpg,22,M", "which column holds the labels"),
        ("path,sick,blurry 1.jpg,1,0 2.jpg,0,1 3.jpg,0,0 4.jpg,0,0", "which column holds the labels"),
        ("path,label 1.jpg,07 2.jpg,7", "line 3: '7' and '07' are the same number"),
    ],
)
def test_ambiguous_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        in_table(tmp_path, text, "one/x.png two/x.png")


def test_a_split_among_arrays(tmp_path):
    splits = ["train", "train", "val", "val", "test", "test"]
    np.savez(tmp_path / "a.npz", x=PIXELS, y=["0", "1", "0.0", "1.0", "0", "1"], phase=splits)
    data = load_images(tmp_path / "a.npz", 8)
    assert data.classes == ["0", "1"]
    assert sorted(image.tobytes() for image in data.split("test")[0]) == sorted(map(bytes, PIXELS[4:]))
    np.savez(tmp_path / "b.npz", x=PIXELS, y=[0, 1] * 3, test_idx=[4, 5])
    with pytest.raises(InputError, match="test_idx looks like a split"):
        list_images(tmp_path / "b.npz")


@pytest.mark.parametrize(
    "columns",
    [
        "notes||test|",
        "notes|test image|blurry|",
        "source|prod|staging|dev",
        "stage|prod|staging|dev",
        "device|dev0|dev1|dev2",
        "session|test_0|test_1|test_1",
        "id|Train_0|Train_1|Test_0",
        "split,original_split|train,train|train,val|train,test",
    ],
)
def test_ordinary_columns_are_not_the_split(tmp_path, columns):
    rows = zip(["path,label", "1.jpg,a", "2.jpg,b", "3.jpg,a"], columns.split("|"), strict=True)
    (tmp_path / "labels.csv").write_text("\n".join(map(",".join, rows)))
    assert [item.split for item in list_images(tmp_path / "labels.csv").items] == ["train"] * 3


def test_other_arrays_are_not_splits(tmp_path):
    others = {"std_dev": [0.2, 0.3], "test_size": 0.2, "val_fraction": 0.1, "test": 0.2, "valid": [True] * 6}
    np.savez(tmp_path / "a.npz", x=PIXELS, y=[0, 1] * 3, names=[f"test_{row}" for row in range(6)], **others)
    assert [item.split for item in list_images(tmp_path / "a.npz").items] == ["train"] * 6


def test_a_test_folder_inside_a_class_with_no_training_folder_is_pointed_out(tmp_path):
    listing = list_images(touch(tmp_path, "a/1.png a/test/2.png b/1.png"))
    assert {item.split for item in listing.items} == {"train"} and listing.notes[0].endswith("(1): a/test/")
