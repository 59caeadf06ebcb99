"""Neighbourhood components analysis (Goldberger et al., 2004), by mini-batches.

Each row picks a neighbour with probability proportional to exp(-squared distance), and the map is
moved to make that neighbour one of its own class. Neighbours are drawn from the row's batch alone,
so memory does not grow with the square of the rows.
"""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from firstsight.errors import FirstsightError
from firstsight.utils.arrays import blocks, checked_rows, column_means, fixed_sample

_BATCH = 1024
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 15, 60, 2000
_RATE = 0.1
_START_SPREAD = 4.0  # the rows' root-mean-square radius under the first map


class NCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns a linear map under which k-NN does well. `transform` is (X - mean_) @ components_.T"""

    def __init__(
        self,
        n_components: int | None = None,
        *,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = checked_rows(self, X, y, ensure_min_samples=2)
        check_classification_targets(labels)
        width = rows.shape[1]
        size = width if self.n_components is None else self.n_components
        if not isinstance(size, Integral) or not 1 <= int(size) <= width:
            raise FirstsightError(f"n_components must be from 1 to {width}, not {size!r}.")
        random = check_random_state(self.random_state)
        self.mean_, self._n_features_out = column_means(rows), int(size)
        # The descent is in float32, on rows brought near to size 1 by a power of two.
        reach = max(
            np.abs(ends - self.mean_).max() for ends in (rows.min(axis=0), rows.max(axis=0))
        )
        self._unit = 2.0 ** np.frexp(reach)[1]
        start = self._principal_axes(rows, int(size), random)
        codes = np.unique(labels, return_inverse=True)[1]
        self.components_ = self._descend(rows, codes, start, random).astype(float) / self._unit
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = checked_rows(self, X, reset=False)
        mapped = np.empty((len(rows), len(self.components_)), np.result_type(rows, np.float32))
        for block in blocks(*rows.shape):
            mapped[block] = (rows[block] - self.mean_) @ self.components_.T
        return mapped

    def _principal_axes(self, rows: np.ndarray, size: int, random: Any) -> np.ndarray:
        sample = rows[fixed_sample(len(rows), max(size, (1 << 22) // rows.shape[1]))]
        sample = (sample - self.mean_) / self._unit
        axes = randomized_svd(sample, size, random_state=random)[2]
        spare = random.standard_normal((size - len(axes), rows.shape[1])) / rows.shape[1] ** 0.5
        axes = np.vstack([axes, spare])
        spread = np.linalg.norm(sample @ axes.T) / np.sqrt(len(sample))
        return (axes * _START_SPREAD / (spread or 1)).astype(np.float32)

    def _descend(self, rows: np.ndarray, labels: np.ndarray, A: np.ndarray, random: Any) -> Any:
        """Adam, with a rate that is relative to the map's entries and falls to zero."""
        count = len(rows)
        steps = int(np.clip(_EPOCHS * count // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
        rate = _RATE * np.sqrt(np.mean(A * A))
        velocity, power = np.zeros_like(A), np.zeros_like(A)
        for step in range(1, steps + 1):
            batch = random.choice(count, min(count, _BATCH), replace=False)
            X = ((rows[batch] - self.mean_) / self._unit).astype(np.float32)
            gradient = nca_gradient(A, X, labels[batch])
            velocity += 0.1 * (gradient - velocity)
            power += 0.01 * (gradient * gradient - power)
            # The mean keeps nearly constant features from taking steps as long as the others'.
            scale = np.sqrt((power + power.mean()) / (1 - 0.99**step)) + 1e-30
            A -= rate * (1 - step / steps) / (1 - 0.9**step) * velocity / scale
        return A

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def nca_gradient(A: np.ndarray, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of the mean chance that a row's neighbour is of another class."""
    Z = X @ A.T
    picks = 2 * Z @ Z.T - np.einsum("nd,nd->n", Z, Z)
    np.fill_diagonal(picks, -np.inf)
    picks -= picks.max(axis=1, keepdims=True)
    np.exp(np.maximum(picks, -50, out=picks), out=picks)  # subnormal numbers are slow
    picks /= picks.sum(axis=1, keepdims=True)
    right = picks * (labels[:, None] == labels)
    pulls = right - picks * right.sum(axis=1, keepdims=True)
    towards = pulls.sum(axis=0)[:, None] * Z - pulls @ Z - pulls.T @ Z
    return 2 / len(X) * towards.T @ X
