import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from firstsight import FirstsightError, KNNClassifier, SoftmaxClassifier, SVMClassifier, course
from tests.helpers import ASSIGNMENT_FOLDS, blobs

HINGES = [course.svm_loss_naive, course.svm_loss_vectorized]
ENTROPIES = [course.softmax_loss_naive, course.softmax_loss_vectorized]


def at_scores(loss, scores, labels, **options):
    scores = np.atleast_2d(scores)
    return loss(np.eye(scores.shape[1]), scores, np.atleast_1d(labels), 0, **options)


@pytest.mark.parametrize(
    ("scores", "label", "delta", "hinge"),
    [
        ([3.2, 5.1, -1.7], 0, 1, 2.9),
        ([1.3, 4.9, 2.0], 1, 1, 0),
        ([2.2, 2.5, -3.1], 2, 1, 12.9),
        ([13, -7, 11], 0, 10, 8),
        ([-2.85, 0.86, 0.28], 2, 1, 1.58),
        ([10, -2, 3], 0, 1, 0),
        ([10, 9, 9], 0, 1, 0),
        ([10, -100, -100], 0, 1, 0),
        ([0] * 10, 4, 1, 9),
    ],
)
def test_the_worked_hinges(scores, label, delta, hinge):
    one = [
        f(np.array(scores), label, np.eye(len(scores)), delta=delta)
        for f in (course.L_i, course.L_i_vectorized)
    ]
    many = [at_scores(loss, scores, label, delta=delta)[0] for loss in HINGES]
    assert one + many == pytest.approx([hinge] * 4)


@pytest.mark.parametrize("loss", HINGES)
def test_the_three_hinges_average(loss):
    scores = [[3.2, 5.1, -1.7], [1.3, 4.9, 2.0], [2.2, 2.5, -3.1]]
    assert round(at_scores(loss, scores, [0, 1, 2])[0], 2) == 5.27


@pytest.mark.parametrize("loss", ENTROPIES)
def test_the_worked_cross_entropies(loss):
    assert round(at_scores(loss, [3.2, 5.1, -1.7], 0)[0], 4) == 2.0404
    value, dW = at_scores(loss, [-2.85, 0.86, 0.28], 2)
    assert round(value, 4) == 1.0402
    assert dW[0] / -2.85 + [0, 0, 1] == pytest.approx([0.016, 0.631, 0.353], abs=1e-3)
    assert (
        np.argmax([at_scores(loss, s, 0)[0] for s in ([10, -2, 3], [10, 9, 9], [10, -100, -100])])
        == 1
    )
    assert at_scores(loss, [0] * 10, 4)[0] == pytest.approx(np.log(10))


@pytest.mark.parametrize("loss", HINGES + ENTROPIES)
@pytest.mark.parametrize("label", range(3))
def test_huge_scores_stay_finite(loss, label):
    assert all(np.isfinite(part).all() for part in at_scores(loss, [123, 456, 789], label))


def test_the_three_penalties():
    W = np.array([[3.0, -4.0]])
    assert course.l2_penalty(W)[0] == 25
    assert course.l1_penalty(W)[0] == 7
    assert course.elastic_net_penalty(W, 0.25)[0] == 20.5


@pytest.mark.parametrize("loss", HINGES + ENTROPIES)
@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
def test_gradients_match_centred_differences(loss, l1_ratio, capsys):
    (X, y), W = blobs(20), np.random.default_rng(0).normal(size=(6, 3))

    def f(W):
        return loss(W, X, y, 0.2, l1_ratio=l1_ratio)[0]

    dW, before = loss(W, X, y, 0.2, l1_ratio=l1_ratio)[1], W.copy()
    np.testing.assert_allclose(course.eval_numerical_gradient(f, W, verbose=False), dW, atol=1e-7)
    np.random.seed(0)
    assert (
        max(course.grad_check_sparse(f, W, dW)) < 1e-6 < min(course.grad_check_sparse(f, W, 2 * dW))
    )
    assert capsys.readouterr().out.count("relative error") == 20
    np.testing.assert_array_equal(W, before)


def test_whole_numbers_cannot_be_nudged():
    with pytest.raises(FirstsightError, match="astype"):
        course.eval_numerical_gradient(np.sum, np.arange(3))


def trained(model, X, y):
    model.train(X, y)
    return model


@pytest.mark.parametrize("way", ["two_loops", "one_loop", "no_loops"])
def test_distances_are_unsquared_and_bytes_do_not_wrap(way):
    X = np.random.default_rng(0).integers(256, size=(12, 5), dtype=np.uint8)
    model = trained(course.KNearestNeighbor(), X, np.arange(12))
    np.testing.assert_allclose(getattr(model, f"compute_distances_{way}")(X[:4]), cdist(X[:4], X))


def test_the_assignments_subset(assignment):
    X, y, queries, truth = assignment
    model = trained(course.KNearestNeighbor(), X, y)
    distances = model.compute_distances_no_loops(queries)
    assert [(model.predict_labels(distances, k) == truth).sum() for k in (1, 5, 10)] == [
        137,
        139,
        141,
    ]


def test_the_assignments_folds(assignment):
    X, y = assignment[:2]
    # Distances are symmetric, so each fold is measured only against the later ones.
    between = np.zeros((5000, 5000))
    for end in range(1000, 5000, 1000):
        later = trained(course.KNearestNeighbor(), X[end:], y[end:])
        between[end - 1000 : end, end:] = block = later.compute_distances_no_loops(
            X[end - 1000 : end]
        )
        between[end:, end - 1000 : end] = block.T
    for fold in range(5):
        held_out = np.arange(5000) // 1000 == fold
        model = trained(course.KNearestNeighbor(), X[~held_out], y[~held_out])
        distances = between[held_out].compress(~held_out, axis=1)
        for k, right in ASSIGNMENT_FOLDS.items():
            assert (model.predict_labels(distances, k) == y[held_out]).sum() == right[fold]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_fast_neighbours_agree_through_ties(dtype, simd):
    random = np.random.default_rng(0)
    X, y = random.integers(4, size=(300, 6)).astype(dtype), random.integers(5, size=200)
    X, queries = np.split(X if dtype == "uint8" else X / 2, [200])
    for k in (1, 4, 15):
        expected = trained(course.KNearestNeighbor(), X, y).predict(queries, k, num_loops=k % 3)
        np.testing.assert_array_equal(KNNClassifier(k).fit(X, y).predict(queries), expected)
    for metric in ("l1", "l2"):
        expected = trained(course.NearestNeighbor(metric), X, y).predict(queries)
        np.testing.assert_array_equal(
            KNNClassifier(1, metric=metric).fit(X, y).predict(queries), expected
        )


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("fast", "loss", "options"),
    [(SoftmaxClassifier, ENTROPIES[0], {}), (SVMClassifier, HINGES[0], {"delta": 2.0})],
)
def test_the_fast_solvers_minimise_the_references_objective(fast, loss, options, l1_ratio):
    X, y = blobs()
    model = fast(0.05, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-5, **options).fit(X, y)
    W, nudges = model.coef_.T, 0.02 * np.random.default_rng(0).normal(size=(20, 6, 3))
    at, *around = (loss(W + n, X, y, 0.05, l1_ratio=l1_ratio, **options)[0] for n in [0, *nudges])
    assert at == pytest.approx(model.objective_, rel=1e-5)
    assert at < min(around)


@pytest.mark.parametrize(
    ("kind", "fast"), [(course.LinearSVM, SVMClassifier), (course.Softmax, SoftmaxClassifier)]
)
def test_descent_nears_the_optimum_and_goes_on_from_its_weights(kind, fast):
    (X, y), model = blobs(), kind()
    np.random.seed(0)
    first, second = (model.train(X, y, rate, 0.05, num_iters=400) for rate in (0.05, 0.005))
    assert len(first) == 400
    assert second[0] < 0.8 * first[0]
    optimum = fast(0.05, fit_intercept=False).fit(X, y)
    assert model.loss(X, y, 0.05)[0] == pytest.approx(optimum.objective_, rel=0.01)
    assert np.mean(model.predict(X) == optimum.predict(X)) > 0.95


def test_load_cifar10(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(6, 2, 32, 32, 3), dtype=np.uint8)
    for number, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        with pytest.raises(FirstsightError, match="data_batch_1 to"):
            course.load_CIFAR10(tmp_path)
        planes = images[number].transpose(0, 3, 1, 2).reshape(2, -1)
        (tmp_path / name).write_bytes(pickle.dumps({"data": planes, "labels": [number, 9]}, 2))
    Xtr, ytr, Xte, yte = course.load_CIFAR10(str(tmp_path))
    np.testing.assert_array_equal(np.concatenate([Xtr, Xte]), images.reshape(12, 32, 32, 3))
    assert Xtr.dtype == np.float64
    assert [*ytr, *yte] == [0, 9, 1, 9, 2, 9, 3, 9, 4, 9, 5, 9]


@pytest.mark.parametrize(
    "kind", [course.NearestNeighbor, course.KNearestNeighbor, course.LinearSVM, course.Softmax]
)
def test_wrong_shapes_are_named_and_not_broadcast(kind):
    images, y = np.zeros((6, 8, 8)), np.arange(6)
    X, model = images.reshape(6, -1), kind()
    with pytest.raises(FirstsightError, match="Call train first"):
        model.predict(X)
    with pytest.raises(FirstsightError, match="Flatten"):
        model.train(images, y)
    with pytest.raises(FirstsightError, match=r"y must be \(6,\)"):
        model.train(X, y[:, None])
    model.train(X, y)
    with pytest.raises(FirstsightError, match="Flatten"):
        model.predict(images)


@pytest.mark.parametrize("loss", [course.svm_loss_vectorized, course.softmax_loss_vectorized])
def test_a_column_of_labels_is_refused(loss):
    with pytest.raises(FirstsightError, match="y must be"):
        loss(np.eye(3), np.eye(3), np.arange(3)[:, None], 0)
