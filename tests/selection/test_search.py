from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.model_selection import KFold

from firstsight import FirstsightError
from firstsight.selection import task as tasks
from firstsight.selection.candidates.linear import LinearSpec
from firstsight.selection.candidates.neighbors import NeighborSpec
from firstsight.selection.candidates.trials import Judge
from firstsight.selection.search import search
from firstsight.selection.splits.folds import Fold
from firstsight.settings.groups import Search
from firstsight.settings.settings import Settings
from tests.helpers import ASSIGNMENT_FOLDS, blobs, task_of


def task_and_folds(X, y):
    return task_of(X, y), [Fold(*split) for split in KFold(5).split(X)]


def searched(X, y, **flags):
    trials, _ = search(*task_and_folds(X, y), Settings.parse(flags).group(Search))
    return SimpleNamespace(trials=trials, winner=Judge(*task_and_folds(X, y)).winner(trials))


def test_the_assignments_table_to_the_digit(assignment):
    flags = {"classifier": "knn", "k": list(ASSIGNMENT_FOLDS), "metric": "l2", "vote": "uniform"}
    trials = searched(*assignment[:2], **flags).trials
    table = {t.spec.k: [round(1000 * share) for share in t.fold_accuracies] for t in trials}
    assert table == ASSIGNMENT_FOLDS


def test_one_search_for_all_folds_equals_a_search_for_each():
    results = [
        searched(*blobs(), classifier="knn", metric="l2", scale=s) for s in ("none", "center")
    ]
    shared, apart = ([trial.fold_accuracies for trial in result.trials] for result in results)
    assert shared == apart


def test_transforms_are_fitted_inside_each_fold(monkeypatch):
    seen, fit_transform = [], tasks.fit_transform
    monkeypatch.setattr(
        tasks, "fit_transform", lambda *a: seen.append(list(a[3])) or fit_transform(*a)
    )
    searched(*blobs(), scale="whiten", reduce="pca:3")
    assert seen == [list(fold.train) for fold in task_and_folds(*blobs())[1]]


def test_supervised_whitening_of_noise_validates_at_chance():
    X = np.random.default_rng(0).normal(size=(200, 600))
    assert (
        searched(X, np.arange(200) % 2, scale="whiten", classifier="softmax").winner.accuracy < 0.62
    )


def test_a_k_above_the_rows_is_skipped():
    trials = searched(*blobs(30), classifier="knn", k="3,500").trials
    assert {trial.spec.k for trial in trials} == {3}
    with pytest.raises(FirstsightError, match="--k 500 is more than the 24"):
        searched(*blobs(30), classifier="knn", k=500)


def winner_among(*entries):
    """An entry is a classifier, the rows that it gets wrong, and how sure it is on those."""
    y = np.arange(400) % 2
    judge, trials = Judge(*task_and_folds(np.zeros((400, 1)), y)), []
    for classifier, wrong, confidence in entries:
        scores = np.eye(2)[y]
        scores[wrong] = confidence * (1 - scores[wrong])
        spec = LinearSpec(classifier, "none", "none", 1, 0)
        if classifier == "knn":
            spec = NeighborSpec(classifier, "none", "none", 1, "l2", "uniform", "exact")
        trials.append(judge.trial(spec, scores))
    return judge.winner(trials).spec.classifier


def test_a_tie_within_the_error_goes_to_the_smaller_then_the_better_calibrated():
    assert winner_among(("knn", slice(0, 20), 0.1), ("svm", slice(20, 42), 1)) == "svm"
    assert winner_among(("svm", slice(0, 20), 1), ("softmax", slice(20, 42), 0.1)) == "softmax"


def test_a_clear_lead_wins():
    assert winner_among(("softmax", slice(20, 70), 0.1), ("knn", slice(0, 20), 1)) == "knn"
