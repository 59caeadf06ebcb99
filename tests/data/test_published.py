"""Layouts and tables as data sets are published. Advice that is printed is followed."""

import json
import re
import shlex
import shutil
from collections import Counter

import numpy as np
import pytest

import firstsight
from firstsight import FirstsightError
from firstsight.data.dataset import Layout
from firstsight.data.reading import Sources, read_sources
from firstsight.findings import collect_findings
from tests.helpers import QUICK, QUICK_FLAGS, blobs, save

PETS = ("cat", "dog")


def files(root, pattern, count=4):
    """Makes images, and gives each one's label. The pattern may hold {label} and {n}."""
    numbered = enumerate(label for label in PETS for _ in range(count))
    labels = {pattern.format(label=label, n=n): label for n, label in numbered}
    for name in labels:
        save(root / name)
    return labels


def table(path, *lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def reading(data, **flags):
    """Each image's label, each image's split, and the warnings as one text."""
    with collect_findings() as findings:
        found = read_sources(Sources(data), Layout(**flags))
    labels, splits = (
        dict(zip(found.names, column, strict=True))
        for column in (found.labels.values, found.labels.splits)
    )
    return labels, splits, " ".join(map(str, findings))


def advised(text, flag):
    return shlex.split(re.search(f"{flag} ('[^']*')", text)[1])[0]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("archive/pets/train", "archive/pets/test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("TrainSet", "test1"),
        ("train/images", "holdout/images"),
    ],
)
def test_wrappers_and_split_names(tmp_path, train, test):
    parts = [files(tmp_path, folder + "/{label}/{n}.png") for folder in (train, test)]
    labels, splits, _ = reading(tmp_path)
    assert labels == parts[0] | parts[1]
    assert splits == dict.fromkeys(parts[0], "train") | dict.fromkeys(parts[1], "test")


def test_splits_inside_classes(tmp_path):
    expected = files(tmp_path, "{label}/train/{n}.png") | files(tmp_path, "{label}/test/{n}.png")
    labels, splits, _ = reading(tmp_path)
    assert labels == expected
    assert Counter(splits.values()) == {"train": 8, "test": 8}


def test_classes_that_sound_like_splits_stay_classes(tmp_path):
    for name in ("freight_train", "car", "train"):
        save(tmp_path / name / "1.png")
    assert set(reading(tmp_path)[0].values()) == {"freight_train", "car", "train"}


def test_a_folder_that_holds_a_copy_of_itself(tmp_path):
    expected = files(tmp_path / "pets", "{label}/{n}.png")
    shutil.copytree(tmp_path / "pets", tmp_path / "copy")
    (tmp_path / "copy").rename(tmp_path / "pets/pets")
    labels, _, warnings = reading(tmp_path / "pets")
    assert labels == expected
    assert "a copy of the other images: pets" in warnings


def test_a_split_with_no_labels_is_left_out_and_named(tmp_path):
    expected = files(tmp_path, "train/{label}/{n}.png")
    files(tmp_path, "test/images/{n}.png")
    labels, _, warnings = reading(tmp_path)
    assert labels == expected
    assert "test split has no labels" in warnings


def test_a_test_set_of_other_classes_stops_the_run(tmp_path):
    files(tmp_path, "train/{label}/{n}.png")
    files(tmp_path, "test/{label}s/{n}.png")
    with pytest.raises(FirstsightError, match=r"No class of the test split \(cats, dogs\)"):
        firstsight.train(tmp_path, **QUICK)
    run = firstsight.train(tmp_path, merge=["cats=cat", "dogs=dog"], **QUICK)
    assert run.test.classes == list(PETS)


def test_a_table_outranks_folders_that_are_only_batches(tmp_path):
    expected = files(tmp_path, "scans_part_1/a{n}.jpg") | files(tmp_path, "scans_part_2/b{n}.jpg")
    rows = [f"{name[-6:-4]},{label},71" for name, label in expected.items()]
    table(tmp_path / "metadata.csv", "image_id,dx,age", *rows)
    labels, _, warnings = reading(tmp_path)
    assert labels == expected
    assert "Labels are taken from metadata.csv" in warnings


def test_a_table_beside_the_folder_is_named_in_a_command_that_works(tmp_path, command):
    expected = files(tmp_path / "images", "{n}.png")
    table(tmp_path / "truth.csv", "file,label", *map(",".join, expected.items()))
    errors = command("train", tmp_path / "images", "-o", tmp_path / "run")[2]
    arguments = shlex.split(errors.partition("give as DATA: ")[2])
    output = command("train", *arguments, *QUICK_FLAGS, "--json", "-o", tmp_path / "run")[1]
    assert {image["path"]: image["label"] for image in json.loads(output)["images"]} == expected


def test_tables_inside_split_folders(tmp_path):
    for split, order in (("train", PETS), ("test", PETS[::-1])):
        files(tmp_path, split + "/{n}.png", 1)
        lines = (json.dumps({"file_name": f"{n}.png", "label": c}) for n, c in enumerate(order))
        table(tmp_path / split / "metadata.jsonl", *lines)
    labels, splits, _ = reading(tmp_path)
    assert [labels[f"{split}/0.png"] for split in ("train", "test")] == ["cat", "dog"]
    assert splits["test/1.png"] == "test"


@pytest.mark.parametrize("pattern", ["{label}.{n}.jpg", "{label}_{n}.png", "{n}-{label}.png"])
def test_labels_in_file_names(tmp_path, pattern):
    expected = files(tmp_path, pattern)
    with pytest.raises(FirstsightError, match="--label-pattern") as refusal:
        reading(tmp_path)
    pattern = advised(str(refusal.value), "--label-pattern")
    assert reading(tmp_path, label_pattern=pattern)[0] == expected


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("file, cat, dog", "{name}, {cat:d}, {dog:d}"),
        ("file,cat,dog", "{name},{cat},{dog}"),
        ("", "{name} {label}"),
        ("image,choice", "/data/upload/3/0a1b2c3d-{escaped},{label}"),
        ("url,label", "https://example.org/x/{escaped}?size=2,{label}"),
    ],
)
def test_forms_of_table(tmp_path, header, row):
    expected = files(tmp_path, "my photo {n}.png")
    rows = [
        row.format(name=n, label=c, cat=c == "cat", dog=c == "dog", escaped=n.replace(" ", "%20"))
        for n, c in expected.items()
    ]
    assert reading(table(tmp_path / "t.csv", header, *rows))[0] == expected


def test_row_numbers_never_beat_file_names(tmp_path):
    expected = files(tmp_path, "{n}.png")
    rows = [f"{7 - n},{name},{label}" for n, (name, label) in enumerate(expected.items())]
    assert reading(table(tmp_path / "t.csv", "id,where,label", *rows))[0] == expected


@pytest.mark.parametrize(
    ("heading", "kept", "held", "split"),
    [
        ("is_valid", "False", "True", "val"),
        ("is_train", "1", "0", "test"),
        ("dataset", "train", "dev", "val"),
        ("Usage", "Training", "PublicTest", "test"),
        ("split", "train", "holdout", "test"),
    ],
)
def test_splits_under_other_headings(tmp_path, heading, kept, held, split):
    labels = files(tmp_path, "{n}.png").items()
    rows = [f"{name},{c},{held if n % 2 else kept}" for n, (name, c) in enumerate(labels)]
    path = table(tmp_path / "t.csv", f"file,label,{heading}", *rows)
    assert list(reading(path)[1].values()) == ["train", split] * 4
    assert set(reading(path, split_column="none")[1].values()) == {""}


def test_folds_and_sites_are_named_with_their_flags(tmp_path):
    labels = files(tmp_path, "{n}.png").items()
    rows = [f"{name},{c},{n % 4},{'ab'[n % 2]}" for n, (name, c) in enumerate(labels)]
    path = table(tmp_path / "t.csv", "file,label,fold,site", *rows)
    warnings = reading(path)[2]
    flags = {"split_column": advised(warnings, "--split-column"), "group_column": "none"}
    assert "--split-column 'site=b'" in warnings
    _, splits, warnings = reading(path, **flags)
    assert [name for name, split in splits.items() if split == "test"] == ["3.png", "7.png"]
    assert not warnings


@pytest.mark.parametrize(
    ("odd", "read_as"),
    [
        *((word, None) for word in ("no_label", "NaN", "nan", "#N/A", "NULL", "Not sure", "1|2")),
        *((word, word) for word in ("None", "01", "Nan", "Smith; Sons")),
        ("NA", None),
        ("1.0", "1"),
        ("Big  cat", "big cat"),
    ],
)
def test_labels_that_may_not_be_classes(tmp_path, odd, read_as):
    usual = ["1", "1", "2", "big cat", "big cat"]
    rows = map(",".join, zip(files(tmp_path, "{n}.png", 3), [*usual, odd], strict=True))
    path = table(tmp_path / "t.csv", "file,label", *rows)
    assert reading(path)[0].get("5.png") == read_as
    assert reading(path, keep=("all",), target="classes")[0]["5.png"] == odd


def test_capital_and_small_letters_are_classes_in_a_set_of_letters(tmp_path):
    labels = dict(zip(files(tmp_path, "{n}.png"), "AaAaBbBb", strict=True))
    path = table(tmp_path / "t.csv", "file,label", *map(",".join, labels.items()))
    assert reading(path)[0] == labels


@pytest.mark.parametrize("listed", ["", "gone1.png\ngone2.png", "gone1\ngone2"])
def test_a_split_list_that_names_nothing_stops_the_run(tmp_path, listed):
    table(tmp_path / "train.txt", *files(tmp_path, "{label}/{n}.png"))
    table(tmp_path / "test.txt", listed)
    with pytest.raises(FirstsightError, match=r"test\.txt looks like a list"):
        reading(tmp_path)
    assert set(reading(tmp_path, exclude=("*.txt",))[1].values()) == {""}


@pytest.mark.parametrize("missing", [None, np.nan, ""])
def test_a_missing_label_in_python_is_no_class(missing):
    X, y = blobs(60)
    run = firstsight.train((X, [missing] * 3 + list(y[3:])), classifier="knn", test_size=0)
    assert run.model.classes == [0, 1, 2]
    assert len(run.record["skipped"]) == 3


def test_medmnists_keys(tmp_path):
    arrays = {"images": np.zeros((4, 8, 8), np.uint8), "labels": np.array([[0], [1], [0], [1]])}
    named = {f"{split}_{k}": a for split in ("train", "val", "test") for k, a in arrays.items()}
    np.savez(tmp_path / "set.npz", **named)
    assert Counter(reading(tmp_path / "set.npz")[1].values()) == {"train": 4, "val": 4, "test": 4}


def test_emnist_is_stored_transposed(tmp_path):
    header = np.array([0x803, 1, 2, 2], ">u4").tobytes()
    (tmp_path / "emnist-digits-train-images-idx3-ubyte").write_bytes(header + bytes([1, 2, 3, 4]))
    header = np.array([0x801, 1], ">u4").tobytes()
    (tmp_path / "emnist-digits-train-labels-idx1-ubyte").write_bytes(header + bytes(1))
    assert read_sources(Sources(tmp_path), Layout()).items.ravel().tolist() == [1, 3, 2, 4]


def test_an_archive_is_to_be_unpacked(tmp_path):
    (tmp_path / "photos.tar.gz").touch()
    for data in (tmp_path, tmp_path / "photos.tar.gz"):
        with pytest.raises(FirstsightError, match="Unpack it"):
            reading(data)


def test_splits_as_lists_of_names(tmp_path):
    names = [name[7:-4] for name in files(tmp_path, "images/{label}/{n}.png")]
    (tmp_path / "meta").mkdir()
    for split, listed in (("train", names[::2]), ("test", names[1::2])):
        table(tmp_path / f"meta/{split}.txt", *listed)
    assert list(reading(tmp_path)[1].values()) == ["train", "test"] * 4


def test_ids_that_lost_their_zeros(tmp_path):
    expected = files(tmp_path, "{n:05}.png")
    table(tmp_path / "t.csv", "id,label", *(f"{int(n[:5])},{c}" for n, c in expected.items()))
    assert reading(tmp_path)[0] == expected


def test_a_table_that_cannot_be_read_is_named(tmp_path):
    files(tmp_path, "{n}.png")
    (tmp_path / "t.csv").write_bytes("0.png,grün".encode("cp1252"))
    with pytest.raises(FirstsightError, match=r"t\.csv holds their labels"):
        reading(tmp_path)


def test_classes_below_another_level(tmp_path):
    expected = files(tmp_path, "40X/{label}/{n}.png") | files(tmp_path, "100X/{label}/{n}.png")
    pattern = advised(reading(tmp_path)[2], "--label-pattern")
    assert reading(tmp_path, label_pattern=pattern)[0] == expected
