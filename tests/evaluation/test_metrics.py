import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from firstsight.evaluation.perturbations import PERTURBATIONS, Scene
from firstsight.utils.statistics import interval
from tests.helpers import picture, scored


def test_scores_equal_scikit_learns():
    random = np.random.default_rng(0)
    chances, y = random.dirichlet(np.ones(8), 300), random.integers(8, size=300)
    scores, guesses = scored(chances, y), chances.argmax(axis=1)
    assert scores.accuracy == metrics.accuracy_score(y, guesses)
    assert scores.top5_accuracy == metrics.top_k_accuracy_score(y, chances, k=5)
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(y, guesses))
    assert scores.confusion == metrics.confusion_matrix(y, guesses).tolist()
    precisions = [row["precision"] for row in scores.per_class.values()]
    assert precisions == list(metrics.precision_score(y, guesses, average=None))


def test_calibration_error():
    chances, y = np.array([[0.9, 0.1]] * 6 + [[0.3, 0.7]] * 4), np.array([0, 1] * 3 + [1] * 4)
    error = scored(chances, y).calibration_error
    assert error == pytest.approx(0.6 * 0.4 + 0.4 * 0.3)


@pytest.mark.parametrize("hits", [0, 83, 100])
def test_the_interval_is_wilsons_and_copies_do_not_narrow_it(hits):
    right, expected = np.arange(100) < hits, binomtest(hits, 100).proportion_ci(method="wilson")
    for copies in (1, 6):
        found = interval(right.repeat(copies), np.arange(100).repeat(copies))
        assert found == pytest.approx(expected, abs=1e-3)


def test_the_interval_covers_the_truth_when_groups_go_wrong_together():
    random, groups = np.random.default_rng(0), np.arange(40).repeat(6)
    draws = [
        interval(random.random(240) < random.beta(2, 0.5, 40)[groups], groups) for _ in range(500)
    ]
    assert 0.92 < np.mean([low < 0.8 < high for low, high in draws]) < 0.98


@pytest.mark.parametrize("perturb", PERTURBATIONS.values())
def test_perturbations_are_seeded_and_grow_with_strength(perturb):
    pixels = np.asarray(picture(), np.float32)

    def change(strength):
        scene = Scene(pixels, [picture("blue")], np.random.default_rng(0))
        return np.abs(perturb(scene, strength) - pixels).mean()

    assert change(0) < 0.1 * change(1)
    assert change(0) < change(1 / 3) < change(1) == change(1)
