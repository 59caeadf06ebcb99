"""From neighbours to each class's share of the vote."""

import numpy as np

from firstsight.neighbors.packed import Neighbors
from firstsight.utils.arrays import blocks, unit_rows

VOTES = ("uniform", "distance", "dino")
DINO_TEMPERATURE = 0.07


def vote_weights(
    vote: str, found: Neighbors, metric: str, queries: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """What each neighbour's vote weighs. The first k columns serve for any smaller k."""
    if vote == "uniform":
        return np.ones_like(found.distances)
    if vote == "distance":
        exact = found.distances == 0  # exact matches would weigh infinitely, so they vote alone
        return np.where(exact[:, :1], exact, 1 / np.where(exact, 1, found.distances))
    similarities = 1 - found.distances if metric == "cosine" else _cosines(found, queries, rows)
    return np.exp((similarities - 1) / DINO_TEMPERATURE)


def shares(weights: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """(queries, classes), from the neighbours' weights and labels."""
    cells = class_count * np.arange(len(labels))[:, None] + labels
    totals = np.bincount(cells.ravel(), weights.ravel(), len(labels) * class_count)
    totals = totals.reshape(-1, class_count)
    return totals / totals.sum(axis=1, keepdims=True)


def _cosines(found: Neighbors, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    cosines = np.empty_like(found.distances)
    for block in blocks(len(queries), found.rows.shape[1] * rows.shape[1]):
        near = unit_rows(rows[found.rows[block]].astype(float))
        cosines[block] = np.einsum("qkd,qd->qk", near, unit_rows(queries[block].astype(float)))
    return cosines


def tag_votes(weights: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(queries, tags) twice: the shares of the vote that say yes, and that say yes or no."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    return np.einsum("qk,qkt->qt", weights, tags == 1), np.einsum("qk,qkt->qt", weights, tags >= 0)
