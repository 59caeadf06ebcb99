"""Nearest neighbours: training memorises, and all the work is in predicting."""

import numpy as np

from firstsight.course.shapes import as_labels, as_rows
from firstsight.errors import FirstsightError, check_choice


class Memoriser:
    def train(self, X: np.ndarray, y: np.ndarray) -> None:
        self.X_train, self.y_train = as_rows(X), as_labels(y, X)

    def _queries(self, X: np.ndarray) -> np.ndarray:
        if not hasattr(self, "X_train"):
            raise FirstsightError("There are no training rows yet. Call train first.")
        return as_rows(X)


class NearestNeighbor(Memoriser):
    """The label of the single nearest training row, by the "l1" or the "l2" distance."""

    def __init__(self, metric: str = "l1") -> None:
        check_choice("metric", metric.lower(), ("l1", "l2"))
        self.metric = metric.lower()

    def predict(self, X: np.ndarray) -> np.ndarray:
        X = self._queries(X)
        power = 1 if self.metric == "l1" else 2  # L2's square root would not change the order
        nearest = [(np.abs(self.X_train - x) ** power).sum(axis=1).argmin() for x in X]
        return self.y_train[nearest]


class KNearestNeighbor(Memoriser):
    """A vote of the k training rows that are nearest by L2.

    The three ways to compute distances give one (test, train) matrix, at very different speeds.
    """

    def predict(self, X: np.ndarray, k: int = 1, num_loops: int = 0) -> np.ndarray:
        ways = {
            0: self.compute_distances_no_loops,
            1: self.compute_distances_one_loop,
            2: self.compute_distances_two_loops,
        }
        if num_loops not in ways:
            raise FirstsightError(f"num_loops must be 0, 1 or 2, not {num_loops!r}.")
        return self.predict_labels(ways[num_loops](X), k)

    def compute_distances_two_loops(self, X: np.ndarray) -> np.ndarray:
        X = self._queries(X)
        dists = np.empty((len(X), len(self.X_train)))
        for i, query in enumerate(X):
            for j, row in enumerate(self.X_train):
                dists[i, j] = np.sqrt(np.sum((query - row) ** 2))
        return dists

    def compute_distances_one_loop(self, X: np.ndarray) -> np.ndarray:
        X = self._queries(X)
        dists = np.empty((len(X), len(self.X_train)))
        for i, query in enumerate(X):
            dists[i] = np.sqrt(np.sum((query - self.X_train) ** 2, axis=1))
        return dists

    def compute_distances_no_loops(self, X: np.ndarray) -> np.ndarray:
        """|a - b|² = |a|² - 2 a·b + |b|², and all the a·b are one matrix product."""
        X = self._queries(X)
        squares = (
            (X**2).sum(axis=1)[:, None] - 2 * X @ self.X_train.T + (self.X_train**2).sum(axis=1)
        )
        return np.sqrt(np.maximum(squares, 0))  # rounding can take a tiny square below zero

    def predict_labels(self, dists: np.ndarray, k: int = 1) -> np.ndarray:
        """Equal distances go to the lower row, and equal votes to the lower label."""
        if not 1 <= k <= len(self.y_train):
            raise FirstsightError(f"k must be from 1 to the {len(self.y_train)} training rows.")
        predictions = []
        for distances in np.asarray(dists):
            # Sorting is slow, so rows beyond the k-th distance are left out first.
            is_far = distances > np.partition(distances, k - 1)[k - 1]
            near = np.flatnonzero(~is_far)
            nearest = near[np.argsort(distances[near], kind="stable")[:k]]
            labels, votes = np.unique(self.y_train[nearest], return_counts=True)
            predictions.append(labels[votes.argmax()])
        return np.array(predictions)
