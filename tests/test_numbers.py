"""Numbers, grades, and one answer for each subject."""

import json

import numpy as np
import pytest
from PIL import Image
from sklearn import linear_model, metrics

import firstsight
from firstsight.linear.ridge import Ridge
from firstsight.targets.grades import numbers_of
from tests.helpers import save


def measured(count, seed, noise=0.2):
    """The error grows with the value."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 8))
    return X, 50 * np.exp(0.6 * X[:, 0] + noise * random.normal(size=count))


@pytest.mark.parametrize("shape", [(30, 80), (300, 20)])
def test_the_ridge_is_scikit_learns(shape):
    random = np.random.default_rng(0)
    X, Y = random.normal(100, size=shape), random.normal(size=(shape[0], 2))
    ((coef, intercept),) = Ridge.of(X.__getitem__, np.arange(len(X)), Y).solve([0.1])
    theirs = linear_model.Ridge(0.1 * len(X)).fit(X, Y)
    np.testing.assert_allclose(coef, theirs.coef_, atol=1e-4)
    np.testing.assert_allclose(intercept, theirs.intercept_, atol=1e-2)


def test_its_figures_are_right_and_its_intervals_hold_in_each_third():
    run, (X, y) = firstsight.train(measured(1000, 0)), measured(4000, 1)
    result, answers = firstsight.evaluate(run, (X, y)), run.model.predict(X)
    assert result.mean_absolute_error == pytest.approx(metrics.mean_absolute_error(y, answers))
    assert result.r2 == pytest.approx(metrics.r2_score(y, answers))
    assert result.mean_absolute_error < 1.1 * np.abs(y - 50 * np.exp(0.6 * X[:, 0])).mean()
    assert 0.87 < result.coverage < 0.94
    assert min(result.coverage_by_third) > 0.82
    low, high = run.model.predict_details(X[np.argsort(y)[[100, -100]]])
    assert np.ptp(high["interval"]) > 3 * np.ptp(low["interval"])


@pytest.mark.parametrize("change", [lambda y: -y, lambda y: 1e-7 * y, lambda y: (y - 50).clip(0)])
def test_negative_tiny_and_zero_values(change):
    X, y = measured(400, 0, 0.05)
    test = firstsight.train((X, change(y))).test
    assert test.mean_absolute_error < 0.6 * test.baseline_error


def test_a_typing_slip_is_named_and_does_little_harm():
    (X, y), test = measured(300, 0, 0.05), measured(300, 1, 0.05)
    clean = firstsight.train((X, y), test=test)
    y[[5, 6]] *= 100, 10
    run = firstsight.train((X, y), test=test)
    assert {one["path"] for one in run.record["suspects"] if one["confidence"] > 0.9} >= {"5", "6"}
    assert run.test.mean_absolute_error < 1.5 * clean.test.mean_absolute_error


def test_grades_use_their_order():
    def graded(count, seed):
        X, y = measured(count, seed, 0.3)
        return X, np.digitize(y, [30, 50, 80, 130])

    data, (X, y) = graded(150, 0), graded(3000, 1)
    run = firstsight.train(data, test=(X, y), target="grades")
    answers = run.model.predict(X)
    kappas = [
        metrics.cohen_kappa_score(y, model.predict(X), weights="quadratic")
        for model in (run.model, firstsight.train(data, test_size=0).model)
    ]
    assert run.test.kappa == pytest.approx(kappas[0])
    assert kappas[0] > kappas[1]
    assert run.test.within_one == np.mean(np.abs(answers - y) <= 1)
    assert run.test.mean_absolute_error == pytest.approx(np.abs(answers - y).mean())


@pytest.mark.parametrize(
    "names",
    [["2", "9", "10"], ["0_none", "1_mild"], ["None", "mild", "Severe"], ["stage II", "stage IV"]],
)
def test_the_order_of_grades(names):
    assert (np.diff(numbers_of(names[::-1])) < 0).all()


def test_grades_with_no_known_order_are_refused():
    with pytest.raises(firstsight.FirstsightError, match="number in each name"):
        numbers_of(["pear", "apple"])


def subjects(count, seed, label):
    """Four noisy views of each."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=count).repeat(4)
    X = truth[:, None] * np.eye(4)[0] + random.normal(size=(4 * count, 4))
    return (X, label(truth)), np.arange(count).repeat(4) + 10_000 * seed


@pytest.mark.parametrize("label", [lambda truth: truth, lambda truth: truth > 0])
def test_subjects_are_calibrated_as_subjects(label, tmp_path):
    (data, groups), (new, new_groups) = subjects(400, 0, label), subjects(1000, 1, label)
    run = firstsight.train(data, groups=groups, output=tmp_path)
    assert run.record["test_by_group"]["count"] == 80
    record = firstsight.evaluate(tmp_path, new, groups=new_groups).record
    by_image, by_group = record["test"], record["test_by_group"]
    rows = run.model.predict_details(new[0], groups=new_groups)
    assert (len(rows), rows[1]["images"]) == (1000, [4, 5, 6, 7])
    if "coverage" in by_group:
        errors = np.abs([row["value"] for row in rows] - new[1][::4])
        assert errors.mean() == pytest.approx(by_group["mean_absolute_error"])
        assert by_group["mean_absolute_error"] < 0.75 * by_image["mean_absolute_error"]
        assert 0.86 < by_group["coverage"] < 0.94
    else:
        assert by_group["accuracy"] > by_image["accuracy"] + 0.05
        assert by_group["calibration_error"] < 0.06


def test_groups_whose_labels_differ_are_no_subjects():
    run = firstsight.train(measured(200, 0), groups=np.arange(200) // 4)
    assert run.record["test_by_group"] is None


def test_predict_gives_a_row_for_each_subject_of_a_table_or_a_pattern(command, tmp_path):
    rows, random = ["image,plant,spad"], np.random.default_rng(0)
    for plant, value in enumerate(random.uniform(20, 50, 40).round(1)):
        for name in (f"plant{plant}_{leaf}.png" for leaf in range(3)):
            pixels = random.normal(4 * value, 20, (8, 8, 3)).clip(0, 255).astype(np.uint8)
            save(tmp_path / name, Image.fromarray(pixels))
            rows.append(f"{name},p{plant},{value}")
    (table := tmp_path / "spad.csv").write_text("\n".join(rows))
    flags = "--features", "pixels", "--related", "none", "--label-column", "spad"
    run = tmp_path / "run"
    assert "By group" in command("train", table, *flags, "-o", run)[1]

    def answers(*words):
        return list(map(json.loads, command("predict", run, *words, "--json")[1].splitlines()))

    by_column = answers(table, "--group-column", "plant")
    by_pattern = {row["group"]: row for row in answers(tmp_path, "--group-pattern", r"^plant(\d+)")}
    assert [row["group"] for row in by_column] == [f"p{plant}" for plant in range(40)]
    for plant, row in enumerate(by_column):
        assert row["interval"] == pytest.approx(by_pattern[str(plant)]["interval"])
        assert len(row["images"]) == 3
        assert row["value"] == pytest.approx(float(rows[1 + 3 * plant].split(",")[2]), abs=2)
    (tmp_path / "list.txt").write_text("plant1_0.png\nplant0_0.png\ngone.png\nplant2_0.png")
    assert ["error" in row for row in answers(tmp_path / "list.txt")] == [True, False, False, False]
    assert "Methods" in (run / "report.html").read_text()
