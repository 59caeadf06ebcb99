import numpy as np
import pytest

import firstsight
from firstsight import FirstsightError
from firstsight.targets.answers import Truth
from firstsight.targets.calibration import fit_temperature
from tests.helpers import QUICK, blobs, picture, save, scored

each_classifier = pytest.mark.parametrize("classifier", ["knn", "svm", "softmax"])


def test_images_in_every_form_get_the_same_answer(saved_run, tmp_path):
    model, image = firstsight.load(saved_run), picture("green", 99)
    path, array = save(tmp_path / "one.png", image), np.asarray(image)
    expected = model.predict_proba([path])
    forms = [path, str(path), image, array, array / 255, array.transpose(2, 0, 1).astype("f")]
    for given in [*forms[:-1], *([form] for form in forms), array[None], iter([path])]:
        np.testing.assert_array_equal(model.predict_proba(given), expected)
    assert model.predict(image).tolist() == ["green"]
    assert model.predict_proba([]).shape == (0, 3)


def test_what_cannot_be_predicted_is_named(saved_run, tmp_path):
    model = firstsight.load(saved_run)
    with pytest.raises(FirstsightError, match=r"gone\.jpg: no such file"):
        model.predict(tmp_path / "gone.jpg")
    with pytest.raises(FirstsightError, match="one colour image or three grey"):
        model.predict(np.zeros((3, 20, 20), np.uint8))
    on_vectors = firstsight.train(blobs(), classifier="knn").model
    with pytest.raises(FirstsightError, match="trained on vectors"):
        on_vectors.predict(picture())
    with pytest.raises(FirstsightError, match="6 numbers, not 4"):
        on_vectors.predict(np.zeros((1, 4)))


def test_grey_arrays_and_whole_number_labels():
    images = np.stack(
        [picture(c, seed).convert("L") for seed in range(9) for c in ("blue", "green")]
    )
    model = firstsight.train((images, [10, 2] * 9), test_size=0, **{**QUICK, "size": None}).model
    assert model.classes == [2, 10]
    assert model.predict(images[:3]).tolist() == [10, 2, 10]
    assert model.predict(images[1]).tolist() == [2]


@each_classifier
def test_confidence_is_calibrated_on_new_rows(classifier):
    X, y = blobs(7000, 10, 4, spread=2)
    flags = {"classifier": classifier, "test_size": 0}
    flags |= {"k": 3} if classifier == "knn" else {"reg": 1}  # raw scores are far off
    model = firstsight.train((X[:2000], y[:2000]), **flags).model
    scores = scored(model.predict_proba(X[2000:]), y[2000:])
    assert scores.calibration_error < 0.05


@each_classifier
def test_unknown_declines_a_twentieth_of_the_known_and_all_strangers(classifier):
    X, y = blobs(4000, 20, spread=0.5)
    model = firstsight.train((X[:2000], y[:2000]), classifier=classifier, test_size=0).model
    strangers = 1.5 * np.random.default_rng(1).normal(size=(200, 20))
    known, unknown = (
        np.mean([a["label"] is None for a in model.predict_details(rows, unknown=True)])
        for rows in (X[2000:], strangers)
    )
    assert 0.025 < known < 0.07
    assert unknown > 0.95


@each_classifier
def test_class_weights_shape_decisions(classifier):
    X, y = blobs(4000, 8, 10, spread=2)
    y = np.where(y == 0, "rare", "common")
    plain, balanced = (
        firstsight.train((X, y), classifier=classifier, class_weight=weight, test_size=0.5).test
        for weight in (None, "balanced")
    )
    assert balanced.per_class["rare"]["recall"] > plain.per_class["rare"]["recall"] + 0.3
    assert balanced.balanced_accuracy > plain.balanced_accuracy + 0.05


def test_calibrating_many_classes_in_bins_gives_the_same(monkeypatch):
    random, y = np.random.default_rng(0), np.arange(900) % 300
    scores = random.normal(size=(900, 300)) + 2.5 * np.eye(300)[y]
    binned, loss = fit_temperature(scores, Truth.from_codes(y))
    monkeypatch.setattr("firstsight.targets.calibration._EXACT_RANKS", 300)
    exact, exact_loss = fit_temperature(scores, Truth.from_codes(y))
    assert binned.slopes == pytest.approx(exact.slopes, rel=1e-3)
    assert loss == pytest.approx(exact_loss, abs=1e-3)
