"""Each loss and penalty against an independent convex solver."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from firstsight import SigmoidClassifier, SoftmaxClassifier, SVMClassifier
from firstsight.linear import solver
from firstsight.utils.parallel import use_threads
from tests.helpers import blobs

both = pytest.mark.parametrize("kind", [SoftmaxClassifier, SVMClassifier])


def stated_objective(model, X, y, weights, W, b):
    truth = np.eye(y.max() + 1)[y]
    scores = X @ W.T + np.ones((len(X), 1)) @ b.T
    right = cp.sum(cp.multiply(scores, truth), axis=1, keepdims=True)
    if isinstance(model, SVMClassifier):
        losses = cp.sum(cp.multiply(cp.pos(scores - right + model.delta), 1 - truth), axis=1)
        W = cp.hstack([W, b])
    else:
        losses = cp.log_sum_exp(scores - right, axis=1)
    penalty = model.l1_ratio * cp.sum(cp.abs(W))
    if model.l1_ratio < 1:
        penalty += (1 - model.l1_ratio) * cp.sum_squares(W)
    return weights / weights.sum() @ losses + model.reg * penalty


def assert_at_optimum(model, X, y, weights=None):
    model.fit(X, y, weights)
    weights = np.ones(len(y)) if weights is None else weights
    W, b = cp.Variable(model.coef_.shape), cp.Variable((len(model.coef_), 1))
    objective = stated_objective(model, X, y, weights, W, b)
    optimum = cp.Problem(cp.Minimize(objective), [] if model.fit_intercept else [b == 0]).solve(
        cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND
    )
    best = W.value
    W.value, b.value = model.coef_, model.intercept_[:, None]
    assert model.objective_ == pytest.approx(objective.value, rel=2e-5)
    assert -1e-7 <= objective.value - optimum <= model.gap_ + 2e-7, "the gap must hold"
    assert model.gap_ <= model.tol * model.objective_
    return best


@both
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(150, 6, 4), (60, 3, 2), (20, 40, 3)])
def test_default_tolerance(kind, l1_ratio, fit_intercept, shape):
    X, y = blobs(*shape)
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y))
    model = kind(0.02, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    assert_at_optimum(model, X + 1, y, weights)


@both
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_tight_tolerance_finds_the_coefficients(kind, l1_ratio):
    model = kind(0.05, l1_ratio=l1_ratio, tol=1e-7)
    np.testing.assert_allclose(assert_at_optimum(model, *blobs()), model.coef_, atol=1e-3)


@both
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_unscaled_real_data(kind, l1_ratio, load):
    assert_at_optimum(kind(1e-3, l1_ratio=l1_ratio), *load(return_X_y=True))


@pytest.mark.parametrize("delta", [0.1, 10])
def test_delta(delta):
    assert_at_optimum(SVMClassifier(0.02, delta=delta), *blobs())


@both
@pytest.mark.parametrize("reg", [0, 1e6])
def test_no_penalty_and_a_crushing_one(kind, reg):
    X, y = blobs(200, 3, spread=3)
    assert_at_optimum(kind(reg), X, np.minimum(y, 1))


@both
def test_l1_gives_exact_zeros_where_the_optimum_has_them(kind):
    X, y = blobs(200, 3, spread=0.7)
    X = np.hstack([X, 0.3 * np.random.default_rng(1).normal(size=(200, 12))])
    model = kind(0.06, l1_ratio=1)
    best = assert_at_optimum(model, X, y)
    assert np.abs(best[:, 3:]).max() < 1e-6
    assert (model.coef_[:, 3:] == 0).all()
    assert model.coef_[:, :3].any()


@pytest.mark.parametrize("classes", [2, 4])
def test_scikit_learns_C_converts_to_reg(classes):
    X, y = blobs(classes=classes)
    C = 0.3
    reg = 1 / (C * len(X)) if classes == 2 else 1 / (2 * C * len(X))
    ours = SoftmaxClassifier(reg, tol=1e-12).fit(X, y)
    theirs = LogisticRegression(C=C, solver="newton-cg", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert ours.coef_.shape == (classes, 6)
    assert ours.intercept_.sum() == pytest.approx(0, abs=1e-12)


@both
def test_raw_pixels_converge_with_the_defaults(kind):
    X, y = load_digits(return_X_y=True)
    assert kind().fit(X.astype(np.uint8), y).converged_


@both
def test_wide_pixels_converge_with_the_defaults(kind, assignment):
    X, y = assignment[0][:200].astype(np.float32), assignment[1][:200]
    model = kind().fit(X, y)
    assert model.score(X, y) == 1
    assert model.n_iter_ < 1000


@both
def test_a_thousand_classes(kind):
    X, y = blobs(2000, 16, 1000, spread=0.1)
    model = kind(1e-2 if kind is SVMClassifier else 1e-4).fit(X.astype(np.float32), y)
    assert model.score(X, y) > 0.95


@both
def test_thread_count_changes_nothing_beyond_the_tolerance(kind):
    X, y = blobs(12_000, 100, 10, spread=4)
    objectives = []
    for threads in (1, 3):
        with use_threads(threads):
            objectives.append(kind(1e-3).fit(X, y).objective_)
    assert objectives[0] == pytest.approx(objectives[1], rel=kind().tol)


@both
def test_stopping_short_warns_and_the_gap_still_holds(kind):
    X, y = load_digits(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="above the optimum"):
        short = kind(0.01, max_iter=5).fit(X, y)
    assert not short.converged_
    assert 0 < short.objective_ - kind(0.01).fit(X, y).objective_ <= short.gap_


@pytest.mark.parametrize("kind", [SoftmaxClassifier, SigmoidClassifier])
def test_each_class_hessian_reaches_the_same_optimum_in_fewer_passes(kind, monkeypatch):
    X, y = load_digits(return_X_y=True)  # some of its columns never vary
    X = np.hstack([X, X[:, :8]]).astype(np.float32) + 100
    if kind is SigmoidClassifier:
        y = np.column_stack([y == 1, y == 3, np.where(y == 0, -1, y == 8)])
    quick = kind(1e-5).fit(X, y)
    monkeypatch.setattr(solver, "passes_before_hessians", lambda _: np.inf)
    slow = kind(1e-5).fit(X, y)
    assert quick.objective_ == pytest.approx(slow.objective_, rel=1e-4)
    assert quick.n_iter_ < 0.6 * slow.n_iter_
