import numpy as np
import pytest

from firstsight.targets.classes import Classes
from firstsight.transforms.fitting import fit_transform
from firstsight.transforms.names import SCALES
from tests.helpers import blobs


def fitted(X, y, scale, reduce="none", count=None):
    rows = np.arange(count or len(y))
    target = Classes.unweighted(sorted(set(y.tolist())))
    return fit_transform(scale, reduce, X, rows, target, target.encode(y[rows]), 0)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("reduce", ["none", "pca:3", "nca:3", "random:3"])
def test_only_the_training_rows_are_read(scale, reduce):
    X, y = blobs()
    poisoned = np.vstack([X[:60], np.full((60, 6), np.nan)])
    clean, other = (fitted(rows, y, scale, reduce, 60)(X) for rows in (X, poisoned))
    np.testing.assert_array_equal(clean, other)
    assert clean.shape == (120, 6 if reduce == "none" else 3)


def test_standard_leaves_a_constant_feature_finite():
    X, y = blobs()
    X[:, 0] = 0.1
    scaled = fitted(X, y, "standard")(X)
    np.testing.assert_allclose(scaled.std(axis=0), [0, 1, 1, 1, 1, 1], atol=1e-5)


@pytest.mark.parametrize(("count", "width"), [(2000, 8), (150, 600), (900, 600)])
def test_whitening_keeps_the_shrunk_mahalanobis_distances_between_classes(count, width):
    X, y = blobs(count, width)
    X = X * np.geomspace(0.1, 3, width)
    means = np.stack([X[y == c].mean(axis=0) for c in range(3)])
    within = (X - means[y]).T @ (X - means[y]) / (count - 3)
    shrunk = within + np.eye(width) * within.trace() / width * (0.1 + 10 * width / (count - 3) ** 2)
    gap, mapped = means[0] - means[1], fitted(X, y, "whiten")(means)
    expected = gap @ np.linalg.solve(shrunk, gap)
    assert np.sum((mapped[0] - mapped[1]) ** 2) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("each", [1, 2])
def test_whitening_shrinks_to_nothing_on_a_few_rows(each):
    X, y = blobs(2 * each, 600, 2)
    stretches = np.linalg.svd(fitted(X, y, "whiten").matrix, compute_uv=False)
    assert stretches.max() / stretches.min() < 1.15
