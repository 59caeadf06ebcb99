import json

import numpy as np
import pytest

import firstsight
from firstsight import FirstsightError
from firstsight.selection.splits import plan
from tests.helpers import QUICK, blobs, class_folders, picture, save


def splits_of(run):
    return {image["path"]: image["split"] for image in run.record["images"]}


@pytest.mark.parametrize("flags", [{}, {"scale": "whiten", "class_weight": "balanced"}])
def test_scrambled_test_labels_change_neither_the_settings_nor_the_model(tmp_path, flags):
    X, y = blobs(300)
    scrambled = np.random.default_rng(0).integers(5, size=100)
    true, false = (
        firstsight.train((X[:200], y[:200]), test=(X[200:], labels), **flags)
        for labels in (y[200:], scrambled)
    )
    assert true.record["trials"] == false.record["trials"]
    assert true.record["best"] == false.record["best"]
    folders = true.save(tmp_path / "true"), false.save(tmp_path / "false")
    assert len({(folder / "model.safetensors").read_bytes() for folder in folders}) == 1
    assert true.test.accuracy > false.test.accuracy + 0.3


def test_the_saved_model_is_the_tested_one_and_a_validation_set_stays_out(tmp_path):
    X, y = blobs(400)
    run = firstsight.train(
        (X[:200], y[:200]), val=(X[200:300], y[200:300]), test=(X[300:], y[300:])
    )
    model = firstsight.load(run.save(tmp_path))
    assert run.record["counts"] == {"train": 200, "val": 100, "test": 100}
    assert len(model.truth.values) == 200
    assert np.mean(model.predict(X[300:]) == y[300:]) == run.test.accuracy
    assert {trial["classifier"] for trial in run.record["trials"]} == {"knn", "svm", "softmax"}
    assert json.loads((tmp_path / "run.json").read_text())["test"]["interval"] == run.test.interval


def test_test_size_zero_trains_on_all_and_reports_cross_validation_only():
    run = firstsight.train(blobs(), test_size=0, folds=3, classifier="knn")
    assert run.test is run.record["test"] is None
    assert run.record["counts"]["train"] == run.record["validation"]["count"] == 120
    assert run.record["validation"]["method"] == "3-fold cross-validation"


def test_a_tiny_set_trains_on_all_and_nested_validation_is_not_flattered():
    X = np.random.default_rng(0).normal(size=(60, 5))
    runs = [
        firstsight.train((X, np.random.default_rng(s).permutation(60) % 2), classifier="knn")
        for s in range(6)
    ]
    assert {run.test.method for run in runs} == {"nested cross-validation"}
    assert runs[0].record["counts"] == {"train": 60, "val": 0, "test": 0}
    assert np.mean([run.test.accuracy for run in runs]) < 0.55
    assert np.mean([run.record["best"]["accuracy"] for run in runs]) > 0.55


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_images_a_class(tmp_path, count):
    photos = class_folders(tmp_path / "photos", count)
    run = firstsight.train(photos, features="hog", scale="whiten", output=tmp_path / "run")
    assert run.model.predict([picture("red"), picture("blue")]).tolist() == ["red", "blue"]
    assert (run.test is None) == (count == 1)


def test_a_class_of_one_image_is_kept_and_named(tmp_path):
    class_folders(tmp_path, 60, ["red", "green"])
    run = firstsight.train(class_folders(tmp_path, 1, ["blue"]), **QUICK)
    assert run.model.classes == ["blue", "green", "red"]
    assert "blue (1)" in run.record["warnings"][0]


def test_large_data_gets_one_validation_split_and_says_so(monkeypatch):
    monkeypatch.setattr(plan, "LARGE", 200)
    record = firstsight.train(blobs(500), classifier="softmax").record
    assert record["validation"]["method"].startswith("one validation split")
    assert len(record["best"]["fold_accuracies"]) == 1


def test_from_repeats_a_run(tmp_path):
    photos = class_folders(tmp_path / "photos", 12)
    first = firstsight.train(
        photos, output=tmp_path / "run", features="edges", seed=7, test_size=0.3, k=[1, 3]
    )
    again = firstsight.train(from_run=tmp_path / "run/run.json")
    for part in ("settings", "images", "trials", "best", "test"):
        assert again.record[part] == first.record[part]
    assert firstsight.train(from_run=tmp_path / "run", features="hog").model.extractor.kind == "hog"


def test_retraining_keeps_old_splits_and_says_what_changed(tmp_path):
    photos = class_folders(tmp_path / "photos", 60, ["red", "green"])
    before = splits_of(firstsight.train(photos, output=tmp_path / "run", **QUICK))
    tested = next(name for name, split in before.items() if split == "test")
    (photos / tested).rename(photos / "red/moved.png")
    (photos / "red/red1.png").unlink()
    class_folders(photos, 10, ["blue", "red"], first=100)
    run = firstsight.train(from_run=tmp_path / "run")
    after = splits_of(run)
    assert all(after[name] == split for name, split in before.items() if name in after)
    assert after["red/moved.png"] == "test"
    assert run.test.per_class["blue"]["count"] == 2
    assert run.record["features"]["computed"] == 20
    assert run.record["changes"] == {
        "added": 20, "removed": 1, "relabelled": 1,
        "classes_added": ["blue"], "classes_removed": [], "earlier_accuracy": 1, "settings": {},
    }  # fmt: skip


@pytest.mark.parametrize("with_val", [False, True])
def test_wrong_labels_lead_the_suspects(tmp_path, with_val):
    class_folders(tmp_path / "train", 40)
    if with_val:
        class_folders(tmp_path / "val", 10, first=50)
    for seed in range(3):
        save(tmp_path / f"train/red/wrong{seed}.png", picture("blue", 90 + seed))
    suspects = firstsight.train(tmp_path, **QUICK).record["suspects"]
    assert {s["path"] for s in suspects[:3]} == {f"train/red/wrong{seed}.png" for seed in range(3)}
    assert (suspects[0]["label"], suspects[0]["predicted"]) == ("red", "blue")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"clasifier": "knn"}, "Did you mean classifier"),
        ({"k": "1,two"}, "--k must be whole numbers"),
        ({"k": 2.5}, "--k must be whole numbers"),
        ({"test_size": 20}, "--test-size must be a share"),
        ({"reduce": "pca"}, "like pca:128"),
        ({"reduce": "pca:7"}, "more than the 6 features"),
        ({"class_weight": "9=2"}, "names 9, but the classes are 0, 1, 2"),
        ({"class_weight": "heavy"}, "balanced or NAME=W"),
        ({"features": "hog"}, "holds vectors"),
        ({"group_column": "id"}, "only when DATA is a label table"),
        ({"threads": 0}, "--threads"),
    ],
)
def test_bad_settings_are_named(flags, message):
    with pytest.raises(FirstsightError, match=message):
        firstsight.train(blobs(), **flags)


def test_too_many_classes_are_refused():
    with pytest.raises(FirstsightError, match="past the limit of 50,000"):
        firstsight.train((np.zeros((50_001, 1)), np.arange(50_001)))


def test_the_record_equals_what_run_json_holds(photos, tmp_path):
    flags = QUICK | {"class_weight": {"red": 2}, "exclude": ["*.gif"], "reg": [1, 100]}
    run = firstsight.train(photos, output=tmp_path / "run", **flags)
    assert run.record == json.loads((tmp_path / "run/run.json").read_text())


def test_a_tables_flags_do_not_follow_a_run_to_a_folder(photos, tmp_path):
    lines = [f"{path.name},{path.parent.name}" for path in photos.glob("*/*")]
    (table := tmp_path / "labels.csv").write_text("\n".join(["image,label", *lines]))
    firstsight.train(table, images=photos, output=tmp_path / "run", **QUICK)
    assert firstsight.train(photos, from_run=tmp_path / "run").record["changes"]["added"] == 0


def test_a_model_that_always_gives_one_answer_is_warned_of():
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 10 == 0
    flags = {"classifier": "knn", "k": 50, "vote": "uniform"}
    (warning,) = firstsight.train((X, y), **flags).record["warnings"]
    assert "always answering False. Try --class-weight balanced" in warning
    assert not firstsight.train((X + 9 * y[:, None], y), classifier="svm").record["warnings"]
