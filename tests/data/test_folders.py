import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import firstsight
from firstsight import FirstsightError
from firstsight.data.dataset import Layout, Skipped
from firstsight.data.reading import Sources, read_sources
from firstsight.findings import collect_findings
from tests.helpers import QUICK, class_folders, read, read_with_warnings, save


def folder_of(root, *names, **layout):
    for name in names:
        save(root / name, format="png")
    return read_with_warnings(root, Layout(**layout))


def warned(dataset, text):
    return any(text in warning for warning in dataset.warnings)


def test_the_top_folder_is_the_class_at_any_depth(tmp_path):
    data = folder_of(tmp_path, "cat/a/b/c/1.png", "dog/2.JPG")
    assert list(data.labels.values) == ["cat", "dog"]
    assert not data.warnings


def test_branching_classes_name_the_flag(tmp_path):
    names = "Fruit/Apple/Gala/1.png", "Fruit/Other/1.png", "Veg/Other/1.png"
    assert warned(folder_of(tmp_path, *names), "--classes leaf")
    leaves = folder_of(tmp_path, classes="leaf")
    assert list(leaves.labels.values) == ["Gala", "Fruit/Other", "Veg/Other"]
    assert not leaves.warnings


def test_a_leaf_that_is_nested_differently_in_each_split_is_one_class(tmp_path):
    names = "train/Veg/Cap/1.png", "test/Veg/Mushroom/Cap/1.png", "train/Veg/Leek/1.png"
    assert set(folder_of(tmp_path, *names, classes="leaf").labels.values) == {"Cap", "Leek"}


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}/Imgs/1.jpg", "{}/Imgs/1.png"),
        ("{}/1.jpg", "{}/1_mask.png"),
        ("{}/1.bmp", "{}/1_label.bmp"),
        ("{}/1.png", "{}/mask_1.jpg"),
        ("{}/images/1.png", "{}/masks/1.png"),
    ],
)
def test_masks_are_left_out_and_photos_with_such_names_are_not(tmp_path, photo, mask):
    photos, masks = ([form.format(label) for label in "ab"] for form in (photo, mask))
    assert len(folder_of(tmp_path, *photos, *masks).names) == 4
    for name in masks:
        save(tmp_path / name, Image.fromarray(np.pad(np.full((16, 24), 255, "B"), 12)))
    assert list(folder_of(tmp_path).names) == photos
    assert len(folder_of(tmp_path, keep=("masks",)).names) == 4


@pytest.mark.parametrize("waiting", ["unsorted", "Unlabelled/day 2", "to_sort"])
@pytest.mark.parametrize("classes", ["top", "leaf"])
def test_photos_that_wait_to_be_sorted_have_no_label(tmp_path, waiting, classes):
    data = folder_of(tmp_path, "cat/1.png", "dog/2.png", f"{waiting}/3.png", classes=classes)
    assert list(data.labels.values) == ["cat", "dog"]
    assert [skip.path for skip in data.skipped] == [f"{waiting}/3.png"]


def test_patterns_and_labels_that_match_nothing_are_named(photos):
    data = folder_of(photos, exclude=("*.gif", "BLUE/"), ignore_label=("Red", "pink"))
    assert set(data.labels.values) == {"green"}
    assert len(data.warnings) == 2
    assert warned(data, "*.gif")
    assert warned(data, "pink")


@pytest.mark.parametrize("val", ["val", "Valid", "VALIDATION"])
def test_split_folders_in_any_case_and_a_stray_beside_them(tmp_path, val):
    data = folder_of(tmp_path, "Train/a/1.png", f"{val}/a/1.png", "TEST/a/1.png", "extra/a/1.png")
    assert sorted(data.labels.splits) == ["test", "train", "val"]
    assert warned(data, "extra")


def test_a_class_may_be_called_train(tmp_path):
    assert list(folder_of(tmp_path, "bus/1.png", "train/1.png").labels.values) == ["bus", "train"]


def test_an_unlabelled_test_folder_is_named_and_left_out(tmp_path):
    data = folder_of(tmp_path, "train/a/1.png", "train/b/1.png", "test/1.png")
    assert data.skipped == [Skipped("test/1.png", "not in a class folder")]


def test_splits_one_level_down_are_read(tmp_path):
    data = folder_of(tmp_path, "dataset/train/a/1.png", "dataset/test/a/1.png", "samples/1.png")
    assert list(data.labels.splits) == ["test", "train"]
    assert "samples" in data.warnings[0]


def test_classes_missing_from_a_split_or_only_in_test(tmp_path):
    class_folders(tmp_path / "train", 6, ["green", "red"])
    class_folders(tmp_path / "val", 2, ["red"], first=10)
    class_folders(tmp_path / "test", 2, ["blue", "red"], first=20)
    (tmp_path / "test/green").mkdir()
    run = firstsight.train(tmp_path, **QUICK)
    recalls = {name: row["recall"] for name, row in run.test.per_class.items()}
    assert recalls == {"green": None, "red": 1, "blue": 0}
    assert run.test.accuracy == 0.5
    assert run.model.classes == ["green", "red"]
    assert any("blue" in one.message for one in run.contents.findings_with("unseen-class"))


def test_clutter_changes_nothing(photos):
    clean = read(photos, Layout())
    for name in [".DS_Store", "red/._1.jpg", "red/Thumbs.db", "README", "red/a.txt", "red/NOTES"]:
        (photos / name).write_text("clutter")
    names = ".ipynb_checkpoints/1.png", "red/.ipynb_checkpoints/1.png", "__MACOSX/red/1.png"
    cluttered = folder_of(photos, *names)
    assert list(cluttered.names) == list(clean.names)
    assert not cluttered.skipped + cluttered.warnings


def test_odd_suffixes_are_looked_into_and_unsupported_formats_named(photos):
    (photos / "red/raw.CR2").write_text("raw")
    data = folder_of(photos, "red/download", "red/1.jpg_large")
    assert {"red/download", "red/1.jpg_large"} <= set(data.names)
    assert data.skipped == [Skipped("red/raw.CR2", ".cr2 is not a supported format")]


def test_class_names_stay_as_typed(tmp_path):
    classes = ["café au lait", unicodedata.normalize("NFD", "café au lait"), "猫", "01", "1"]
    data = folder_of(tmp_path, *(f"{name}/{i}.png" for i, name in enumerate(classes)))
    assert Counter(data.labels.values) == {"café au lait": 2, "猫": 1, "01": 1, "1": 1}


def test_links_that_loop_or_dangle(photos, tmp_path):
    class_folders(tmp_path / "elsewhere", 1, ["red"], first=50)
    for name, target in {"up": "..", "out": "../..", "me": "me", "gone.jpg": "nothing"}.items():
        (photos / "red" / name).symlink_to(target)
    (photos / "linked").symlink_to(tmp_path / "elsewhere/red")
    data = read(photos, Layout())
    assert Counter(data.labels.values) == {"red": 8, "green": 8, "blue": 8, "linked": 1}
    assert [skip.path for skip in data.skipped] == ["red/gone.jpg", "red/me"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [([], "no images"), (["a/1.png", "a/2.png"], "one class"), (["1.png"], "not in class folders")],
)
def test_unusable_layouts_name_the_cause_and_the_expected_layout(tmp_path, names, cause):
    for name in names:
        save(tmp_path / name)
    with pytest.raises(FirstsightError, match=f"{cause}.*a folder for each class"):
        firstsight.train(tmp_path, **QUICK)


def test_group_pattern(tmp_path):
    names = "a/p1_x.png", "a/p2_x.png", "b/p1_y.png", "b/q.png"
    with pytest.raises(FirstsightError, match=r"does not match b/q\.png"):
        folder_of(tmp_path, *names, group_pattern=r"(p\d)_.")
    data = folder_of(tmp_path, group_pattern=r"(p\d)_.|$")
    assert list(data.labels.groups) == ["p1", "p2", "p1", None]
    for bad in ("(", "nowhere"):
        with pytest.raises(FirstsightError, match="--group-pattern"):
            folder_of(tmp_path, group_pattern=bad)


def test_a_given_test_set_replaces_the_folders_own(tmp_path):
    folder_of(tmp_path / "data", "train/a/1.png", "train/b/1.png", "test/a/2.png")
    folder_of(tmp_path / "other", "a/3.png")
    with collect_findings() as findings:
        data = read_sources(Sources(tmp_path / "data", test=tmp_path / "other"), Layout())
    assert list(data.names) == ["train/a/1.png", "train/b/1.png", "test/a/3.png"]
    assert "--test replaces" in findings[0].message


words = st.text("abéñ猫 _-=<&1", min_size=1, max_size=6)


@given(st.dictionaries(words, st.sets(words, min_size=1, max_size=3), min_size=1, max_size=4))
def test_any_names_read_back(tmp_path_factory, tree):
    root = tmp_path_factory.mktemp("tree")
    expected = {f"{label}/{stem}.png": label for label, stems in tree.items() for stem in stems}
    data = folder_of(root, *expected, keep=("all",))
    assert dict(zip(data.names, data.labels.values, strict=True)) == expected
