"""t-SNE (van der Maaten and Hinton, 2008), exact, for the few hundred points of the report's map.

scikit-learn's takes ten times as long at this size, with its import.
"""

import numpy as np

from firstsight.transforms.pca import principal_axes
from firstsight.utils.parallel import serial_blas

_PERPLEXITY, _STEPS, _EXAGGERATED = 20, 200, 60


def tsne(rows: np.ndarray) -> np.ndarray:
    """(N, 2). It starts from the principal components, so it is the same at every call."""
    rows = rows - rows.mean(axis=0)
    rows = (rows / np.abs(rows).max()).astype(np.float32)
    with serial_blas():
        rows = rows @ principal_axes(rows, 30).T
        if len(rows) < 30 or rows.shape[1] <= 2:
            return rows[:, :2]
        P, count = _affinities(_squared_distances(rows)), len(rows)
        Y = rows[:, :2] / (100 * rows[:, 0].std())
        velocity = np.zeros_like(Y)
        for step in range(_STEPS):
            kernel = 1 / (1 + _squared_distances(Y))
            pull = 8 if step < _EXAGGERATED else 1
            forces = (pull * P - kernel / (kernel.sum() - count)) * kernel
            gradient = forces.sum(axis=1, keepdims=True) * Y - forces @ Y
            velocity = 0.7 * velocity - count / pull * gradient
            Y += velocity
    return Y


def _squared_distances(rows: np.ndarray) -> np.ndarray:
    lengths = np.square(rows).sum(axis=1)
    return np.maximum(rows @ (-2 * rows.T) + lengths + lengths[:, None], 0)


def _affinities(distances: np.ndarray) -> np.ndarray:
    """Each row's Gaussian is narrowed, by bisection, until its entropy is log(the perplexity)."""
    np.fill_diagonal(distances, np.inf)
    distances = np.minimum(distances - distances.min(axis=1, keepdims=True), 1e6)
    log_precision = np.zeros((len(distances), 1), np.float32)
    for halving in range(14):
        P = np.exp(-np.minimum(distances * np.exp(log_precision), 40))
        P /= P.sum(axis=1, keepdims=True)
        entropy = -(P * np.log(P)).sum(axis=1, keepdims=True)
        log_precision += np.sign(entropy - np.log(min(_PERPLEXITY, len(P) / 5))) * 8 / 2**halving
    return (P + P.T) / np.float32(2 * len(P))
