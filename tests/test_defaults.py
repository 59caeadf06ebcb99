"""With no flags, what would make a figure or a model wrong is put right."""

import json
import shutil

import numpy as np
import pytest
from PIL import ImageDraw

import firstsight
from firstsight import FirstsightError
from firstsight.learners import frozen
from firstsight.selection.splits.folds import stratified_group_split
from tests.helpers import QUICK, QUICK_FLAGS, blobs, class_folders, picture, save

SOFTMAX = {"classifier": "softmax", "reg": 0.01}


def splits_of(run):
    return {image["path"]: image["split"] for image in run.record["images"]}


def with_copies(count):
    """100 rows to train on, and 40 others of which `count` are among those."""
    X, y = blobs(140, spread=3)
    rows = np.r_[:count, 100 + count : 140]
    return (X[:100], y[:100]), (X[rows], y[rows])


def test_leaked_test_rows_are_left_out_of_the_headline_and_stand_beside_it():
    (known, given), flags = with_copies(15), {"classifier": "knn", "k": 1}
    run = firstsight.train(known, test=given, **flags)
    right = run.model.predict(given[0]) == given[1]
    assert (run.test.count, run.test.accuracy) == (25, right[15:].mean())
    assert run.record["test_on_all"]["accuracy"] == right.mean() > run.test.accuracy
    assert firstsight.train(known, test=given, keep="leaks", **flags).test.accuracy == right.mean()
    result = firstsight.evaluate(run, given)
    assert (result.count, result.accuracy) == (25, run.test.accuracy)
    assert result.record["on_all"]["count"] == 40


def test_too_few_fair_rows_give_no_headline_and_no_validation():
    known, given = with_copies(37)
    run = firstsight.train(known, test=given, **SOFTMAX)
    assert run.test is firstsight.evaluate(run, given).accuracy is None
    assert run.contents.findings[0].severity == "critical"
    run = firstsight.train(known, val=given, test_size=0, **SOFTMAX)
    assert run.record["validation"]["method"] == "5-fold cross-validation"
    known, given = with_copies(10)
    assert (
        firstsight.train(known, val=given, test_size=0, **SOFTMAX).record["validation"]["count"]
        == 30
    )


def test_quiet_still_says_what_makes_a_figure_untrue(command, saved_run):
    status, output, errors = command(
        "evaluate", saved_run, saved_run.with_name("photos"), "--quiet", "--keep", "leaks"
    )
    assert (status, "Leak: 96 of the 120" in errors, "100.0%" in output) == (0, True, True)


@pytest.mark.parametrize("labels_from", ["the table", "folders", "folders alone"])
def test_a_column_of_patients_groups_the_split(tmp_path, labels_from):
    photos, lines = class_folders(tmp_path / "photos", 36), ["file,patient_no,site,kind_id,dx"]
    for n, path in enumerate(sorted(photos.glob("*/*.png"))):
        lines.append(f"{path.name},P{n // 6},{'AB'[n % 2]},{n // 36},{path.parent.name}")
    lines = [line.rsplit(",", 2)[0] for line in lines] if labels_from == "folders alone" else lines
    (photos / "meta.csv").write_text("\n".join(lines))
    data = photos / "meta.csv" if labels_from == "the table" else photos

    def straddling(**flags):
        splits = firstsight.train(data, **QUICK, **flags).record["images"]
        return len({(n // 6, image["split"]) for n, image in enumerate(splits)}) - 18

    assert straddling() == 0 < straddling(group_column="none")


def test_copies_with_different_labels_count_only_where_most_agree(photos):
    for name in ("red/a.png", "blue/a.png"):
        save(photos / name, picture("green", 70))
    for name in ("red/b.png", "red/c.jpg", "blue/b.png"):
        save(photos / name, picture("red", 71, (96, 80)), quality=95)
    splits = splits_of(firstsight.train(photos, test_size=0, **QUICK))
    assert {name for name in splits if splits[name] == "unused"} == {
        "red/a.png",
        "blue/a.png",
        "blue/b.png",
    }
    assert (
        "unused"
        not in splits_of(firstsight.train(photos, test_size=0, keep="conflicts", **QUICK)).values()
    )


def test_a_part_with_a_small_defect_is_no_copy_of_the_sound_one(photos):
    sound = picture("red", 70, (900, 900))
    save(photos / "red/sound.jpg", sound)
    ImageDraw.Draw(sound).rectangle([400, 400, 404, 404], "white")
    save(photos / "blue/flawed.jpg", sound)
    run = firstsight.train(photos, test_size=0, **QUICK)
    assert ["blue/flawed.jpg", "red/sound.jpg"] in run.record["copies"]
    assert not run.record["conflicts"]


def test_evaluate_reads_other_spellings_and_uses_the_runs_own_relatives(tmp_path):
    firstsight.train(
        class_folders(tmp_path / "a"), related="none", output=tmp_path / "run", test_size=0, **QUICK
    )
    new = class_folders(tmp_path / "b", first=50)
    save((new / "red").rename(new / "RED") / "turned.png", picture("red", 0).rotate(180))
    result = firstsight.evaluate(tmp_path / "run", new)
    assert (result.count, result.accuracy) == (25, 1)


def test_weights_and_targets_move_the_decision_and_leave_the_confidence_true():
    X, y = blobs(12_000, 4, 10, spread=1.2)
    known, new = (X[:6000], y[:6000] == 0), (X[6000:], y[6000:] == 0)
    plain = firstsight.train(known, test=new, **SOFTMAX)
    for flags in ({"class_weight": "True=20"}, {"min_recall": "True=0.97"}):
        run = firstsight.train(known, test=new, **SOFTMAX, **flags)
        np.testing.assert_allclose(
            run.model.predict_proba(new[0]), plain.model.predict_proba(new[0])
        )
        assert run.test.per_class["True"]["recall"] > plain.test.per_class["True"]["recall"] + 0.1
        details = run.model.predict_details(new[0])
        right = [answer["label"] for answer in details] == new[1]
        assert np.mean([answer["confidence"] for answer in details]) == pytest.approx(
            right.mean(), abs=0.02
        )


def test_a_file_that_changes_during_a_run_stops_it(photos, monkeypatch):
    survey = frozen.readings_for

    def meanwhile(*given):
        shutil.copy(photos / "blue/blue0.png", photos / "red/red3.png")
        return survey(*given)

    monkeypatch.setattr(frozen, "readings_for", meanwhile)
    with pytest.raises(FirstsightError, match=r"red/red3\.png changed"):
        firstsight.train(photos, **QUICK)


def test_one_huge_group_leaves_each_side_its_share_of_the_others():
    groups = np.r_[np.zeros(1000, int), 1:201]
    parts = stratified_group_split(np.arange(1200) % 2, groups, [0.8, 0.2], 0)
    assert not parts[:1000].any()
    assert 35 <= parts.sum() <= 50


def test_after_test_labels_are_corrected_only_new_images_are_blind(tmp_path, command):
    photos = class_folders(tmp_path / "photos", 40)
    splits = splits_of(firstsight.train(photos, output=tmp_path / "run", **QUICK))
    tested = [name for name in splits if splits[name] == "test" and "red" in name]
    (photos / tested[0]).rename(photos / tested[0].replace("red/", "blue/"))
    assert firstsight.train(from_run=tmp_path / "run").test.count == 23
    (photos / tested[1]).rename(photos / tested[1].replace("red/", "blue/"))
    assert firstsight.train(from_run=tmp_path / "run", output=tmp_path / "second").test is None
    more = class_folders(tmp_path / "more", 40, first=100)
    arguments = "train", "--from", tmp_path / "second", "--add", more, "-o", tmp_path / "third"
    record = json.loads(command(*arguments, "--json", *QUICK_FLAGS)[1])
    assert (record["test"]["count"], record["test_on_all"]["count"]) == (24, 48)


@pytest.mark.parametrize("classifier", ["svm", "softmax"])
def test_vectors_far_from_zero_are_fitted_as_well(classifier):
    X, y = blobs(300)
    near, far = (firstsight.train((X + offset, y), classifier=classifier) for offset in (0, 1e9))
    assert not far.contents.findings
    assert far.test.accuracy == pytest.approx(near.test.accuracy, abs=0.04)
    estimator = {"svm": firstsight.SVMClassifier, "softmax": firstsight.SoftmaxClassifier}[
        classifier
    ]
    assert estimator().fit(X + 1e9, y).score(X + 1e9, y) == pytest.approx(
        estimator().fit(X, y).score(X, y), abs=0.02
    )
