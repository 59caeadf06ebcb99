"""The k-nearest-neighbour estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from firstsight.errors import FirstsightError, check_choice
from firstsight.neighbors.exact import METRICS
from firstsight.neighbors.packed import Neighbors
from firstsight.neighbors.searches import SEARCHES
from firstsight.neighbors.votes import VOTES, shares, tag_votes, vote_weights
from firstsight.utils.arrays import blocks, checked_rows, checked_tags


class KNNClassifier(ClassifierMixin, BaseEstimator):
    """Predicts by a vote of the nearest training rows.

    Neighbours are ordered by (distance, row), and a tied vote goes to the first of `classes_`.
    Given `X=None`, the methods answer for the training rows, each with itself left out.
    A `y` of shape (N, T) holds tags, as for `SigmoidClassifier`, and each has a vote of its own.

    Args:
        metric: "l1", "l2" or "cosine".
        weights: "uniform", "distance" (1/distance) or "dino" (exp(cosine similarity / 0.07)).
        search: "exact", or "approximate" with the `ann` extra.

    Attributes:
        recall_: The share of the true 10 nearest that the search finds, measured on a sample.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: str = "l2",
        weights: str = "uniform",
        search: str = "exact",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.search = search

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        _check_k(self.n_neighbors)
        check_choice("metric", self.metric, METRICS)
        check_choice("weights", self.weights, VOTES)
        check_choice("search", self.search, SEARCHES)
        if len(shape := getattr(y, "shape", None) or np.asarray(y).shape) == 2 and shape[1] > 1:
            self._labels = checked_tags(y, len(rows := checked_rows(self, X)))
            self.classes_ = np.arange(shape[1])
        else:
            rows, labels = checked_rows(self, X, y)
            check_classification_targets(labels)
            self.classes_, self._labels = np.unique(labels, return_inverse=True)
        self._index = SEARCHES[self.search](rows, self.metric)
        self.recall_ = self._index.recall
        return self

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Distances and row numbers, each (queries, k), nearest first."""
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        found = self._search(self._queries(X), k, leave_one_out=X is None)
        return (found.distances, found.rows) if return_distance else found.rows

    def predict_proba(self, X: ArrayLike | None) -> np.ndarray:
        """Each class's share of the vote, or each tag's among the neighbours that know it."""
        weights, labels = self._poll(X)
        if labels.ndim == 2:
            return shares(weights, labels, len(self.classes_))
        yes, known = tag_votes(weights, labels)
        return yes / np.where(known > 0, known, 1)

    def predict(self, X: ArrayLike | None) -> np.ndarray:
        if getattr(self, "_labels", np.zeros(0)).ndim == 2:
            return (self.predict_proba(X) > 0.5).astype(int)
        weights, labels = self._poll(X)
        parts = blocks(len(labels), count := len(self.classes_))
        winners = [shares(weights[part], labels[part], count).argmax(axis=1) for part in parts]
        return self.classes_[np.concatenate(winners)]

    def _poll(self, X: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        queries = self._queries(X)
        found = self._search(queries, self.n_neighbors, leave_one_out=X is None)
        check_choice("weights", self.weights, VOTES)
        weights = vote_weights(self.weights, found, self._index.metric, queries, self._index.rows)
        return weights, self._labels[found.rows]

    def _queries(self, X: ArrayLike | None) -> np.ndarray:
        check_is_fitted(self)
        return self._index.rows if X is None else checked_rows(self, X, reset=False)

    def _search(self, queries: np.ndarray, k: int, leave_one_out: bool) -> Neighbors:
        _check_k(k)
        if k > (available := len(self._labels) - leave_one_out):
            raise FirstsightError(
                f"n_neighbors={k} is more than the training rows to choose from "
                f"(n_samples = {available})."
            )
        if not leave_one_out:
            return self._index.search(queries, k)
        found = self._index.search(queries, k + 1)
        # A row's self goes by index. Where equal rows crowd it out, the farthest goes instead.
        others = found.rows != np.arange(len(queries))[:, None]
        others[others.all(axis=1), -1] = False
        return Neighbors(found.distances[others].reshape(-1, k), found.rows[others].reshape(-1, k))


def _check_k(k: object) -> None:
    if not isinstance(k, Integral) or int(k) < 1:
        raise FirstsightError(f"n_neighbors must be a whole number from 1 up, not {k!r}.")
