"""From scores to probabilities that mean what they say, fitted on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firstsight.utils.arrays import fixed_sample

_SAMPLE_SCORES = 1 << 21
_EXACT_RANKS, _BINS = 24, 24
_NEWTON_STEPS = 30


@dataclass(frozen=True)
class Calibration:
    """logits = inverse_temperature * scores + offsets"""

    inverse_temperature: Any  # one number for classes, and one for each tag
    offsets: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.inverse_temperature * scores + self.offsets


def calibrate(scores: np.ndarray, labels: np.ndarray) -> tuple[Calibration, float]:
    """The temperature of least log loss, and that loss. A label of -1 is left out.

    With logits z = beta * scores, centred in each of n rows, it minimises

        mean_i(logsumexp(z_i) - target * z_i[y_i])

    That is Platt's label smoothing: the target is about (n + 1) / (n + 2), not 1, since a few rows
    that are all right do not justify certainty.
    """
    known = np.flatnonzero(labels >= 0)
    offsets = np.zeros(count := scores.shape[1])
    known = known[fixed_sample(len(known), _SAMPLE_SCORES // count)]
    if not (n := len(known)):
        return Calibration(1.0, offsets), float(np.log(count))
    scores = scores[known].astype(float, copy=False)
    scores -= scores.mean(axis=1, keepdims=True)
    scores /= (unit := np.sqrt(np.vdot(scores, scores) / scores.size) or 1.0)
    observed = (n + 1 - 1 / (count - 1)) / (n + 2) * scores[np.arange(n), labels[known]].mean()
    scores, sizes = (
        _binned_by_rank(scores) if count > 2 * _EXACT_RANKS else (scores, np.ones(count))
    )
    tops = scores.max(axis=1)
    below = np.ascontiguousarray(scores.T - tops)  # classes first: NumPy is faster so
    beta = 2.0
    for _ in range(_NEWTON_STEPS):
        odds = np.exp(np.maximum(beta * below, -50)) * sizes[:, None]
        totals = odds.sum(axis=0)
        means, squares = ((odds * power).sum(axis=0) / totals for power in (below, below * below))
        loss = np.mean(beta * tops + np.log(totals)) - beta * observed
        step = (np.mean(tops + means) - observed) / max(np.mean(squares - means**2), 1e-12)
        following = np.clip(beta - step, max(beta / 2, 0.05), min(2 * beta, 200))
        if abs(following - beta) < 1e-4 * beta:
            break
        beta = following
    return Calibration(float(beta / unit), offsets), float(loss)


def _binned_by_rank(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best scores, then the means of ever larger runs of the rest, and the runs' sizes.

    Low scores count for little in a sum of exponentials, and lie close together.
    """
    ranked = np.sort(-scores.astype(np.float32), axis=1)
    later = np.geomspace(_EXACT_RANKS, scores.shape[1], _BINS, endpoint=False).astype(int)
    starts = np.union1d(np.arange(_EXACT_RANKS), later)
    sizes = np.diff(starts, append=scores.shape[1])
    return -np.add.reduceat(ranked, starts, axis=1) / sizes, sizes
