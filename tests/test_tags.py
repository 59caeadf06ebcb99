"""Several tags an image, through the whole product."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.neighbors import KNeighborsClassifier

import firstsight
from firstsight.targets.tag_scores import average_precision
from tests.helpers import picture, save

CHANNELS = ["red", "green", "blue"]


def tagged(count, seed=0, shares=(0.5, 0.3, 0.1, 0.02), noise=1.0):
    random = np.random.default_rng(seed)
    Y = (random.random((count, len(shares))) < shares).astype(int)
    return Y @ np.random.default_rng(9).normal(size=(len(shares), 10)) + noise * random.normal(
        size=(count, 10)
    ), Y


def tinted(seed):
    """Each channel that is bright is a tag."""
    has = [seed >> n & 1 for n in range(3)]
    pixels = np.asarray(picture("green", seed))[..., 1:2] // 3 + 150 * np.array(has)
    return Image.fromarray(pixels.astype(np.uint8)), sorted(np.compress(has, CHANNELS).tolist())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root, lines = tmp_path_factory.mktemp("tags"), ["image,tags"]
    for seed in range(120):
        save(root / f"photos/{seed}.png", tinted(seed)[0])
        lines.append(f"{seed}.png,{';'.join(tinted(seed)[1][seed == 7 :])}")  # one is forgotten
    (root / "photos/labels.csv").write_text("\n".join(lines))
    firstsight.train(root / "photos", features="pixels", size=4, output=root / "run")
    return root / "run"


def test_the_sigmoid_pass_reaches_scikit_learns_optimum_and_skips_the_unknown(simd):
    X, Y = tagged(400)
    Y[::3, 1] = -1
    ours = firstsight.SigmoidClassifier(0.01, tol=1e-9).fit(X, Y)
    for tag, y in enumerate(Y.T):
        theirs = LogisticRegression(C=1 / (2 * 0.01 * 400), tol=1e-10).fit(X[y >= 0], y[y >= 0])
        np.testing.assert_allclose(ours.coef_[tag], theirs.coef_[0], atol=2e-3)
        np.testing.assert_allclose(
            ours.predict_proba(X)[:, tag], theirs.predict_proba(X)[:, 1], atol=2e-3
        )


def test_neighbours_vote_on_each_tag():
    (X, Y), (new, _) = tagged(200), tagged(50, 1)
    ours, theirs = (
        kind(5).fit(X, Y).predict(new) for kind in (firstsight.KNNClassifier, KNeighborsClassifier)
    )
    np.testing.assert_array_equal(ours, theirs)


def test_a_rows_influence_is_the_derivative_of_the_average_precision():
    random = np.random.default_rng(0)
    y = random.integers(2, size=40)
    scores, nudges = (y + random.normal(size=40)).round(1), 1 + 1e-6 * np.eye(40)
    mean, influences = average_precision(scores, y)
    assert mean == pytest.approx(average_precision_score(y, scores))
    moved = [average_precision_score(y, scores, sample_weight=w) - mean for w in nudges]
    np.testing.assert_allclose(influences, 1e6 * np.array(moved), atol=1e-5)


def test_scores_thresholds_and_a_recall_target():
    known, (X, Y) = tagged(1500, noise=2), tagged(6000, 1, noise=2)
    run = firstsight.train(known, test=(X, Y))
    chances, given = run.model.predict_proba(X), run.model.predict(X)
    assert run.test.mean_average_precision == pytest.approx(
        average_precision_score(Y, chances), abs=1e-4
    )
    assert run.test.micro_f1 == pytest.approx(f1_score(Y, given, average="micro"))
    assert run.test.macro_f1 == pytest.approx(f1_score(Y, given, average="macro"))
    assert run.test.macro_f1 > f1_score(Y, chances > 0.5, average="macro")
    np.testing.assert_allclose(chances.mean(axis=0), Y.mean(axis=0), atol=0.025)
    keen = firstsight.train(known, test=(X, Y), min_recall={"2": 0.95}, classifier="softmax")
    assert keen.test.per_class["2"]["recall"] == pytest.approx(0.95, abs=0.04)


def test_even_a_rare_tag_is_shared_out():
    X, Y = tagged(500, shares=(0.5, 0.5, 0.0))
    Y[:10, 2] = 1
    for seed in range(3):
        run = firstsight.train((X, Y), classifier="knn", k=5, metric="l2", seed=seed)
        assert run.test.per_class["2"]["count"] == 2


def test_predicting_sorting_and_exporting(command, run, tmp_path):
    photos = [save(tmp_path / f"new/{seed}.png", tinted(seed)[0]) for seed in range(200, 208)]
    expected, flags = (
        [tinted(seed)[1] for seed in range(200, 208)],
        ["--json", "--copy-to", tmp_path / "out"],
    )
    assert command("export", run, "-o", tmp_path / "tags.onnx", "--with-images")[0] == 0
    for model in (run, tmp_path / "tags.onnx"):
        rows = list(map(json.loads, command("predict", model, *photos, *flags)[1].splitlines()))
        assert [sorted(row["labels"]) for row in rows] == expected
        assert set(rows[0]["probabilities"]) == set(CHANNELS)
    assert {f.name: len(list(f.iterdir())) for f in tmp_path.glob("out/*")} == dict.fromkeys(
        CHANNELS, 4
    ) | {"no tags": 1}
    table = command(
        "predict", run, *photos, "--csv", "--heatmaps", tmp_path / "maps", "--label", "red"
    )[1]
    assert next(csv.DictReader(io.StringIO(table)))["labels"] == ""
    (tmp_path / "new/t.csv").write_text(table)
    assert firstsight.evaluate(run, tmp_path / "new/t.csv", keep="answers").micro_f1 == 1


def test_the_report_and_the_run_after(page, command, run, tmp_path):
    record = json.loads((run / "run.json").read_text())
    assert (record["suspects"][0]["path"], record["suspects"][0]["predicted"]) == (
        "7.png",
        "blue;green;red",
    )
    page.goto((run / "report.html").as_uri())
    assert "mean average precision" in page.inner_text("h1")
    assert page.locator("#tags tr").count() == 4
    assert page.locator("#tags svg").count() == 3
    again = firstsight.train(from_run=run, classifier="knn", output=tmp_path / "again")
    assert again.record["images"] == record["images"]
    assert firstsight.compare(run, again)["comparisons"][0]["shared"] == 24
    assert command("decide", run, "--class-weight", "red=50", "-o", tmp_path / "keen")[0] == 0
    assert firstsight.load(tmp_path / "keen").target.thresholds[2] == pytest.approx(1 / 51)
