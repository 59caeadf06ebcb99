"""The classifier at the end of a model: from transformed rows to a score for each class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstsight.linear.problem import scores
from firstsight.neighbors.searches import SEARCHES, Index
from firstsight.neighbors.votes import shares, vote_weights
from firstsight.utils.scratch import filled

CLASSIFIERS = ("knn", "svm", "softmax")
SHARE_FLOOR = 0.01  # a class with no vote is unlikely, not impossible


@dataclass(frozen=True)
class LinearHead:
    classifier: str
    coef: np.ndarray
    intercept: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return scores(rows, self.coef, self.intercept)


@dataclass(frozen=True)
class NeighborHead:
    rows: np.ndarray
    labels: np.ndarray
    class_count: int
    k: int
    metric: str
    vote: str
    search: str
    classifier: str = "knn"

    @cached_property
    def index(self) -> Index:
        return SEARCHES[self.search](self.rows, self.metric)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        found = self.index.search(rows, self.k)
        weights = vote_weights(self.vote, found, self.metric, rows, self.rows)
        return vote_scores(weights, self.labels[found.rows], self.class_count)


def vote_scores(weights: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """score = log(the class's share of the vote + SHARE_FLOOR)"""

    def block(part: slice) -> np.ndarray:
        # Only the classes that got a vote need a logarithm.
        scores = shares(weights[part], labels[part], class_count)
        voted = np.log(np.take_along_axis(scores, labels[part], 1) + SHARE_FLOOR)
        scores.fill(np.log(SHARE_FLOOR))
        np.put_along_axis(scores, labels[part], voted, 1)
        return scores

    return filled((len(labels), class_count), float, block)


Head = LinearHead | NeighborHead
