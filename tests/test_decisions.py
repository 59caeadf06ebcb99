"""Recall targets, the learning curve and compare."""

import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

import firstsight
from firstsight import FirstsightError
from firstsight.selection.decisions.recall_targets import meet_targets
from firstsight.targets.class_scores import CURVE_RECALLS
from firstsight.targets.classes import Classes
from firstsight.utils.statistics import paired_interval
from tests.helpers import QUICK, answers, blobs, class_folders, picture, scored

SOFTMAX = {"classifier": "softmax", "reg": 0.01}


def rare(count, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(count) % 10 == 0
    return random.normal(size=(count, 4)) + 0.8 * y[:, None], np.where(y, "crack", "sound")


def test_a_recall_target_holds_on_new_rows_after_saving(tmp_path):
    plain = firstsight.train(rare(8000), **SOFTMAX)
    run = firstsight.train(rare(8000), min_recall="crack=0.9", output=tmp_path, **SOFTMAX)
    before, after = (
        firstsight.evaluate(model, rare(20_000, 1)).per_class["crack"]
        for model in (plain, tmp_path)
    )
    assert before["recall"] < 0.5
    assert after["recall"] == pytest.approx(0.9, abs=0.04)
    (target,) = run.record["recall_targets"]
    assert target["precision"] == pytest.approx(after["precision"], abs=0.04)
    assert target["precision_before"] > 2 * target["precision"]
    assert run.record["suspects"] == plain.record["suspects"]


def test_the_expected_recall_of_a_small_class_is_the_target():
    random, recalls, labels = np.random.default_rng(0), [], np.zeros(39, int)
    for _ in range(400):
        scores = np.column_stack([random.random(39) - 1, labels])
        target = Classes.unweighted([0, 1])
        recalls.append(
            meet_targets(target, answers(target, scores, labels), {"0": 0.9})[1][0].offset
        )
    assert np.mean(recalls) == pytest.approx(0.9, abs=0.008)


def test_targets_that_cannot_be_promised_say_so():
    def codes(count, **targets):
        run = firstsight.train(rare(count), min_recall=targets, test_size=0, **SOFTMAX)
        return {finding.code for finding in run.contents.findings}

    assert "recall-unsure" in codes(150, crack=0.95)
    assert "recall-unsure" not in codes(200, crack=0.95)
    assert "recall-unmet" in codes(2000, crack=0.95, sound=0.95)
    with pytest.raises(FirstsightError, match="names dent, but the classes are crack, sound"):
        codes(100, dent=0.9)


def test_the_precision_curve_is_scikit_learns():
    random = np.random.default_rng(0)
    y = random.integers(2, size=200)
    chances = (0.3 * y + 0.7 * random.random(200)).round(1)
    precisions, recalls, _ = precision_recall_curve(y, chances)
    row = scored(np.column_stack([1 - chances, chances]), y).per_class["1"]
    expected = [precisions[recalls >= level - 1e-9].max() for level in CURVE_RECALLS]
    np.testing.assert_allclose(row["precision_at_recall"], expected, atol=1e-3)
    for name in ("recall", "precision"):
        assert row[f"{name}_interval"][0] < row[name] < row[f"{name}_interval"][1]


def test_the_learning_curve_tells_too_few_rows_from_enough():
    X, y = blobs(600, 300, 6, spread=7)
    curve = firstsight.train((X, y), test_size=0, **SOFTMAX).record["learning_curve"]
    assert curve["trend"] == "rising"
    assert [(p["per_class"], p["images"]) for p in curve["points"][:3]] == [
        (1, 6),
        (2, 12),
        (5, 30),
    ]
    assert curve["points"][0]["accuracy"] < curve["points"][-1]["accuracy"] - 0.3
    assert firstsight.train(blobs(3000), **SOFTMAX).record["learning_curve"]["trend"] == "level"
    assert firstsight.train(rare(1000), **SOFTMAX).record["learning_curve"]["classes"] == ["crack"]


def test_no_difference_on_a_few_images_is_no_proof():
    assert paired_interval(np.zeros(20), np.arange(20)) == pytest.approx([-0.098, 0.098], abs=1e-3)


def test_compare_pairs_the_answers(command, tmp_path):
    data, runs = blobs(1000), [tmp_path / name for name in "abc"]
    weak = firstsight.train(data, reduce="random:1", output=runs[0], **SOFTMAX)
    strong = firstsight.train(data, output=runs[1], **SOFTMAX)
    firstsight.train(data, seed=1, output=runs[2], **SOFTMAX)
    same, other = json.loads(command("compare", *runs, "--json")[1])["comparisons"]
    assert same["difference"] == pytest.approx(strong.test.accuracy - weak.test.accuracy)
    assert 0 < same["interval"][0] < same["difference"]
    assert same["settings"] == {"reduce": [["random:1"], ["none"]]}
    pairs = zip(weak.predictions, strong.predictions, strict=True)
    changed = {
        a["path"] for a, b in pairs if a["split"] == "test" and a["predicted"] != b["predicted"]
    }
    assert {image["path"] for image in same["changed"]} == changed
    assert same["same_test_set"]
    assert not other["same_test_set"]
    assert 0 < other["shared"] < 100
    text = command("compare", *runs)[1]
    assert all(phrase in text for phrase in (f"{runs[1]} is better", "They differ", "Now right"))


def test_compare_answers_afresh_for_a_run_with_no_predictions(command, saved_run, tmp_path):
    shutil.copytree(saved_run, tmp_path / "old", ignore=shutil.ignore_patterns("*.csv"))
    (pair,) = json.loads(command("compare", saved_run, tmp_path / "old", "--json")[1])[
        "comparisons"
    ]
    assert (pair["same_test_set"], pair["shared"], pair["changed"]) == (True, 24, [])


def test_merge(tmp_path):
    run = firstsight.train(class_folders(tmp_path), merge="blue,green=cool", test_size=0, **QUICK)
    assert run.model.classes == ["cool", "red"]
    assert firstsight.evaluate(run.save(tmp_path / "run"), tmp_path, keep="leaks").accuracy == 1
    with pytest.raises(FirstsightError, match="--merge names Green"):
        firstsight.train(tmp_path, merge="blue,Green=cool")
    assert run.model.predict(picture("green", 99)) == ["cool"]


def test_predict_marks_a_stranger_without_declining_it(saved_run):
    known, stranger = firstsight.load(saved_run).predict_details(
        [picture("red", 1), picture().point(lambda _: 255)]
    )
    assert "unfamiliar" not in known
    assert stranger["unfamiliar"]
    assert stranger["label"]
