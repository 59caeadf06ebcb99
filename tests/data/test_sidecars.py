"""Detection sets and labelling tools' exports, read as labels for whole images."""

import json

import numpy as np
import pandas as pd
import pytest

from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from firstsight.data.decoding.decode import decode
from firstsight.findings import collect_findings
from tests.helpers import picture, read, save

MIXES = [["cat"], ["dog"], ["cat", "dog"], []] * 3


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def labels_of(data, layout=None):
    dataset = read(data, layout)
    return dict(zip(dataset.names, map(str, dataset.labels.values), strict=True))


def splits_of(data):
    dataset = read(data)
    return dict(zip(dataset.names, dataset.labels.splits, strict=True))


def boxes(names):
    return "".join(f"{['cat', 'dog'].index(name)} 0.5 0.5 0.2 0.2\n" for name in names * 2)


@pytest.mark.parametrize(
    ("place", "names"),
    [
        ("{kind}/{split}", "names:\n  0: cat\n  1: dog"),
        ("{split}/{kind}", "names: [cat, dog]"),
    ],
)
def test_yolo_with_one_name_in_two_splits_and_backgrounds_with_no_file(tmp_path, place, names):
    expected, splits = {}, {}
    for split, mixes in (("train", MIXES), ("val", MIXES[::-1])):
        for n, mix in enumerate(mixes):
            image = f"{place.format(kind='images', split=split)}/{n}.jpg"
            save(tmp_path / image)
            expected[image], splits[image] = ";".join(mix), split
            if mix or n < 4:
                write(tmp_path / place.format(kind="labels", split=split) / f"{n}.txt", boxes(mix))
    settings = write(tmp_path / "data.yaml", names)
    assert labels_of(tmp_path) == labels_of(settings) == expected
    assert splits_of(tmp_path) == splits


def test_yolos_settings_name_the_splits_and_its_classes_stay_text(tmp_path):
    for n in range(8):
        save(tmp_path / f"images/{'ab'[n // 4]}/{n}.jpg")
        write(tmp_path / f"labels/{'ab'[n // 4]}/{n}.txt", f"{n % 2} .1 .1 .5 .1 .5 .5")
    write(tmp_path / "set.yml", "train: ../images/a\nval: /else/images/b\nnames: [no, 007]")
    assert list(labels_of(tmp_path).values()) == ["no", "007"] * 4
    assert list(splits_of(tmp_path).values()) == ["train"] * 4 + ["val"] * 4


def test_a_partly_labelled_folder_has_no_backgrounds_and_a_damaged_file_is_named(tmp_path):
    for n, mix in enumerate(MIXES):
        save(tmp_path / f"{n:02}.jpg")
        if mix:
            write(tmp_path / f"{n:02}.txt", boxes(mix) if n else "7 .5 .5 .1 .1")
    write(tmp_path / "classes.txt", "cat\ndog\n")
    with collect_findings() as findings:
        found = labels_of(tmp_path)
    assert found == {f"{n:02}.jpg": ";".join(mix) for n, mix in enumerate(MIXES) if mix and n}
    assert [f.images for f in findings if f.code == "unread-sidecar"] == [["00.jpg"]]


def test_a_set_of_one_class_has_its_absence_as_the_other(tmp_path):
    for n in range(4):
        save(tmp_path / f"images/{n}.jpg")
        write(tmp_path / f"labels/{n}.txt", boxes(["cat"] * (n % 2)))
    write(tmp_path / "obj.names", "cat")
    assert list(labels_of(tmp_path).values()) == ["no cat", "cat"] * 2


def test_pascal_voc(tmp_path):
    root, part = tmp_path / "VOCdevkit/VOC2007", "<part><name>head</name></part>"
    for n, mix in enumerate(MIXES):
        save(root / f"JPEGImages/{n:06}.jpg")
        objects = "".join(f"<object>{part}<name>{name}</name></object>" for name in mix)
        write(root / f"Annotations/{n:06}.xml", f"<annotation>{objects}</annotation>")
    lists = {"train": range(4), "val": range(4, 8), "trainval": range(8), "test": range(8, 12)}
    for name, numbers in lists.items():
        write(root / f"ImageSets/Main/{name}.txt", "".join(f"{n:06}\n" for n in numbers))
        write(root / f"ImageSets/Main/cat_{name}.txt", "".join(f"{n:06} -1\n" for n in numbers))
    assert list(labels_of(tmp_path).values()) == list(map(";".join, MIXES))
    assert list(splits_of(tmp_path).values()) == ["train"] * 4 + ["val"] * 4 + ["test"] * 4


@pytest.mark.parametrize("key", ["flags", "shapes"])
def test_labelme_outranks_folders_of_days(tmp_path, key):
    expected = {}
    for n in range(9):
        name, label = f"{['monday', 'friday'][n // 5]}/{n % 5}.jpg", ["cat", "dog"][n % 2]
        flags = {"__ignore__": n == 8, "cat": False, "dog": False} | {label: key == "flags"}
        notes = {"flags": flags, "shapes": [{"label": label}] * 2 * (key == "shapes")}
        write(save(tmp_path / name).with_suffix(".json"), json.dumps(notes))
        expected |= {name: label} if n < 8 else {}
    assert labels_of(tmp_path) == expected
    assert set(labels_of(tmp_path, Layout(exclude=("*.json",))).values()) == {"monday", "friday"}


def test_captions_beside_photos_are_no_labels(photos):
    for path in photos.rglob("*.png"):
        write(path.with_suffix(".txt"), "1 photo of something")
    assert set(labels_of(photos).values()) == {"red", "green", "blue"}


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        (["0.000000", "1.000000"], ["0", "1"]),
        (["1\t0\t1", "0\t1\t1"], ["label 1;label 3", "label 2;label 3"]),
        (["2\t5\t3\t.1\t.1\t.5\t.5", "2\t5\t3\t0\t0\t1\t1\t4\t0\t0\t1\t1"], ["3", "3;4"]),
    ],
)
def test_mxnet_lists(tmp_path, numbers, expected):
    for n in range(8):
        save(tmp_path / f"my photos/{n}.jpg")
    for name, rows in (("train", range(6)), ("val", range(6, 8))):
        lines = (f"{7 - n}\t{numbers[n % 2]}\tmy photos/{n}.jpg\n" for n in rows)
        write(tmp_path / f"pets_{name}.lst", "".join(lines))
    assert list(labels_of(tmp_path).values()) == expected * 4
    assert list(splits_of(tmp_path).values()) == ["train"] * 6 + ["val"] * 2


@pytest.mark.parametrize("form", ["cell", "columns", "frame", "folder"])
def test_pixels_in_a_table(tmp_path, form):
    faces = [np.asarray(picture(seed=n, size=(12, 12)).convert("L")) for n in range(6)]
    frame = pd.DataFrame({"emotion": ["sad", "glad"] * 3})
    frame["Usage"] = ["Training"] * 4 + ["PublicTest", "PrivateTest"]
    if form == "columns":
        frame = frame.join(pd.DataFrame([face.ravel() for face in faces]).add_prefix("pixel"))
    else:
        frame["pixels"] = [" ".join(map(str, face.ravel())) for face in faces]
    frame.to_csv(path := tmp_path / "faces.csv", index=False)
    dataset = read({"frame": frame, "folder": tmp_path}.get(form, path))
    np.testing.assert_array_equal([decode(item).convert("L") for item in dataset.items], faces)
    assert dataset.labels.values.tolist() == ["sad", "glad"] * 3
    assert dataset.labels.splits.tolist() == ["train"] * 4 + ["test"] * 2


def test_a_short_row_of_pixels_is_named(tmp_path):
    path = write(tmp_path / "faces.csv", f"label,pixels\na,{'1 ' * 64}\nb,{'1 ' * 63}\n")
    with pytest.raises(FirstsightError, match="row 3"):
        read(path)


@pytest.mark.parametrize(
    "written",
    [
        "/data/upload/3/5f0c11aa-IMG_{}_1.jpg",
        "/data/upload/IMG_{}_1_mLPkNFG.jpg",
        "images/5f0c11aa__IMG%20{}%20(1).jpg",
        "images\\1/0a1b2c3d__5f0c11aa-IMG_{}_1.jpg",
    ],
)
def test_names_as_label_studio_changes_them(tmp_path, written):
    expected = {f"mine/IMG {n} (1).jpg": ["cat", "dog"][n % 2] for n in range(4)}
    for name in expected:
        save(tmp_path / name)
    content = {
        "images": [{"id": n, "file_name": written.format(n)} for n in range(4)],
        "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}],
        "annotations": [{"image_id": n, "category_id": n % 2} for n in range(4)],
    }
    assert labels_of(write(tmp_path / "result.json", json.dumps(content))) == expected


@pytest.mark.parametrize("subsets", [("Train", "Test"), ("default", "night")])
def test_a_cvat_project_with_one_name_in_two_subsets(tmp_path, subsets):
    expected, entries = {}, ""
    for shift, subset in enumerate(subsets):
        for n in range(4):
            save(tmp_path / (name := f"images/{subset}/{n}.jpg"))
            expected[name] = label = ["cat", "dog"][(n + shift) % 2]
            entries += f'<image name="{n}.jpg" subset="{subset}"><tag label="{label}"/></image>'
    table = write(tmp_path / "annotations.xml", f"<annotations>{entries}</annotations>")
    assert labels_of(table) == labels_of(tmp_path) == expected


def test_photos_copied_into_the_folder_of_each_tag(tmp_path):
    for n, mix in enumerate(mixes := [["cat"], ["dog"], ["cat", "dog"], ["cat", "dog"]] * 3):
        for tag in mix:
            save(tmp_path / f"{tag}/{tag} {n:02}.png", picture(seed=n))
    found = {int(name[-6:-4]): label for name, label in labels_of(tmp_path).items()}
    assert found == dict(enumerate(map(";".join, mixes)))
    assert len(read(tmp_path, Layout(target="classes"))) == 18
