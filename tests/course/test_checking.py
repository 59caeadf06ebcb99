"""Each student below is a right function with a slip typed into its source."""

import doctest
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from firstsight import FirstsightError, course
from tests.helpers import blobs

SVM = """
def student(W, X, y, reg):
    N, scores = len(X), X @ W
    margins = np.maximum(0, scores - scores[range(N), y][:, None] + 1)
    margins[range(N), y] = 0
    mask = (margins > 0) * 1.0
    mask[range(N), y] -= mask.sum(axis=1)
    return margins.sum() / N + reg * np.sum(W * W), X.T @ mask / N + 2 * reg * W
"""
SOFTMAX = """
def student(W, X, y, reg):
    N, scores = len(X), X @ W
    scores -= scores.max(axis=1, keepdims=True)
    p = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    loss = -np.log(p[range(N), y]).mean()
    p[range(N), y] -= 1
    return loss + reg * np.sum(W * W), X.T @ p / N + 2 * reg * W
"""


def student(source, *edits):
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    exec(source, scope := {"np": np})
    return scope["student"]


@pytest.mark.parametrize(
    ("fn", "loss"),
    [
        (student(SVM), "svm"),
        (student(SOFTMAX), "softmax"),
        (
            student(SOFTMAX, ("X @ W", "(X @ W).astype('f')"), ("y]).mean", "y] + 1e-12).mean")),
            "softmax",
        ),
        (student(SOFTMAX, ("X @ W", "(X @ W).astype('f')")), "softmax"),
        (course.svm_loss_naive, "svm"),
        (course.softmax_loss_vectorized, "softmax"),
    ],
)
def test_a_right_function_passes(fn, loss, capsys):
    verdict = course.check(fn)
    assert verdict, str(verdict)
    assert verdict.subject == loss
    assert "match the reference" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "old", "new", "words"),
    [
        (SVM, " + reg * np.sum(W * W)", "", "penalty is missing"),
        (SVM, "+ reg * np", "+ 0.5 * reg * np", "penalty is halved"),
        (SVM, "2 * reg * W", "reg * W", "penalty's gradient is halved"),
        (SVM, "reg * np.sum", "np.sum", "penalty is not multiplied by reg"),
        (SOFTMAX, "2 * reg * W", "2 * W", "gradient is not multiplied by reg"),
        (SVM, "margins[range(N), y] = 0", "margins[margins == 1] = 0", "by its index"),
        (SVM, "margins.sum() / N", "margins.sum()", "loss is a sum over the rows"),
        (SVM, "margins.sum() / N", "margins.mean()", "averaged over the classes"),
        (SVM, "mask / N", "mask", "gradient is a sum over the rows"),
        (SVM, "    margins[range(N), y] = 0\n", "", "counts the true class in the hinge"),
        (SVM, "mask.sum(axis=1)", "0", "lacks the true class's column"),
        (SVM, "X.T @ mask / N", "0", "all zeros"),
        (SVM, "margins.sum() / N", "margins.sum() / N + 0.123", "and should be"),
        (SOFTMAX, " + 2 * reg * W", "", "gradient is missing"),
        (SOFTMAX, "    scores -= scores.max(axis=1, keepdims=True)\n", "", "overflow"),
        (SOFTMAX, "scores.max(axis=1, keepdims=True)", "scores.max()", "each row's own"),
        (SOFTMAX, "np.log(", "np.log10(", "base 10"),
        (SOFTMAX, "np.log(p[range(N), y])", "np.log(p)", "every class"),
        (SOFTMAX, "-np.log", "np.log", "wrong sign"),
        (SOFTMAX, "y] -= 1", "y] -= 0", "does not subtract 1"),
        (SOFTMAX, "    return", "    y[:] = 0\n    return", "in place"),
    ],
)
def test_one_slip_is_named_and_nothing_else(source, old, new, words):
    verdict = course.check(student(source, (old, new)))
    assert not verdict
    assert len(verdict.slips) == 1
    assert words in verdict.slips[0]


def test_several_slips_are_all_named():
    edits = ("    margins[range(N), y] = 0\n", ""), ("margins.sum() / N + reg", "margins.sum() + 0")
    found = str(course.check(student(SVM, *edits)))
    assert all(words in found for words in ("true class", "is a sum", "penalty is missing"))


def test_a_borrowed_gradient():
    def mine(*problem):
        return course.softmax_loss_naive(*problem)[0], course.svm_loss_naive(*problem)[1]

    assert "is the SVM's" in str(course.check(mine))


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda W, *_: 1.0, r"return \(loss, dW\)"),
        (course.L_i, r"take \(W, X, y, reg\)"),
        (lambda W, *_: (1.0, W.T), "W's shape"),
        (lambda W, *_: (W, W), "one number"),
    ],
)
def test_an_answer_of_the_wrong_form(fn, cause):
    with pytest.raises(FirstsightError, match=cause):
        course.check(fn)


def test_the_example_in_the_docs():
    page = Path(__file__).parents[2] / "docs/course.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert (failed, attempted) == (0, 4)


def softmax_loss(x, y):
    chances = np.exp(x - x.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    loss = -np.log(chances[range(len(y)), y]).mean()
    return loss, (chances - np.eye(x.shape[1])[y]) / len(y)


def test_a_loss_of_the_scores():
    assert course.check(softmax_loss)
    summed = course.check(lambda x, y: (softmax_loss(x, y)[0], softmax_loss(x, y)[1] * len(y)))
    assert ["divide by N" in slip for slip in summed.slips] == [True]
    assert (
        "in place" in course.check(lambda x, y: softmax_loss(np.subtract(x, 1, out=x), y)).slips[0]
    )


def test_distance_methods_bound_or_not():
    (model := course.KNearestNeighbor()).train(np.ones((2, 3)), np.arange(2))
    assert course.check(model.compute_distances_no_loops)
    assert model.X_train.shape == (2, 3)
    assert course.check(lambda self, X: cdist(X, self.X_train))


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda X, X_train: cdist(X, X_train) ** 2, "square root"),
        (lambda X, X_train: cdist(X_train, X), "shape (9, 5)"),
        (lambda X, X_train: cdist(X, X_train, "cityblock"), "L1"),
        (lambda X, X_train: cdist(X, -X_train), "wrong sign"),
        (lambda X, X_train: cdist(X, X_train) + 1, "and not"),
        (lambda X, X_train: np.sqrt(cdist(X, X_train) ** 2 - 1e-12), "NaN"),
    ],
)
def test_wrong_distances(fn, words):
    assert words in course.check(fn).slips[0]


def test_a_diverging_train_names_the_learning_rate():
    X, y = blobs()
    with pytest.warns(RuntimeWarning, match="learning_rate=10"):
        course.LinearSVM().train(X, y, learning_rate=10, reg=1, num_iters=300)
