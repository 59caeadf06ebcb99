"""Each class's share of a pile, from a model's answers and a labelled sample of it.

Counting a model's answers is biased by its mistakes. Prediction-powered inference (PPI++,
Angelopoulos et al., 2023) measures that bias on a random sample of n of the N images. With y 1 for
the class and 0 otherwise, and f the model's probability of it,

    share    = mean of y in the sample + λ (mean of f in the pile − mean of f in the sample)
    variance = (1 − n / N) var(y − λ f) / n

λ is the slope of y on f, so a useless model leaves the sample's own estimate.
"""

from typing import Any

import numpy as np
from scipy.special import stdtrit

_PRIOR_IMAGES = 0.5  # pulls λ to 1 where f hardly varies in the sample, as for a rare class


def class_shares(
    probabilities: np.ndarray, sample: np.ndarray, truth: np.ndarray, is_random: bool
) -> list[dict[str, Any]]:
    """For each column of the (N, K) `probabilities`, its `share` and a 95% `interval`.

    `truth` follows the rows in `sample`, as places among the columns. The model must not have
    learned from them. A sample that is not random says nothing of the other images: they are
    counted by their probabilities, and there is no interval.
    """
    sample, truth = np.asarray(sample, int), np.asarray(truth, int)
    (total, classes), count = probabilities.shape, len(sample)
    y = truth[:, None] == np.arange(classes)
    f = probabilities[sample].astype(float)
    in_pile = probabilities.mean(axis=0, dtype=float)
    if not is_random or not count:
        shares = in_pile + (y - f).sum(axis=0) / total
        return [{"share": float(share), "interval": None} for share in shares.clip(0, 1)]

    centred = f - f.mean(axis=0)
    slope = ((centred * y).sum(axis=0) + _PRIOR_IMAGES) / ((centred**2).sum(axis=0) + _PRIOR_IMAGES)
    slope = slope.clip(0, None)
    estimate = y.mean(axis=0) + slope * (in_pile - f.mean(axis=0))
    below, above = _margins(y - slope * f, y.sum(axis=0), total)

    # The labelled images are certain, and only the others can be of any class.
    least = y.sum(axis=0) / total
    most = least + 1 - count / total
    estimate = estimate.clip(least, most)
    shares = estimate / (estimate.sum() or 1)
    low = np.minimum(shares, np.maximum(estimate - below, least))
    high = np.maximum(shares, np.minimum(estimate + above, most))
    return [
        {"share": share, "interval": ends}
        for share, *ends in zip(shares.tolist(), low.tolist(), high.tolist(), strict=True)
    ]


def _margins(residuals: np.ndarray, seen: np.ndarray, total: int) -> tuple[np.ndarray, np.ndarray]:
    """How far the interval reaches below the estimate, and above it.

    A rare class has few mistakes in the sample, and none seen is no proof. So half a miss and half
    a false alarm are added (Agresti and Min), and the interval leans the way that the residuals
    are skewed (Johnson, 1978). For a class that is hardly `seen`, that is upwards.
    """
    count, deviations = len(residuals), residuals - residuals.mean(axis=0)
    freedom, unseen = max(1, count - 2), 1 - count / total
    t, squares = stdtrit(freedom, 0.975), (deviations**2).sum(axis=0) + 1
    half = t * np.sqrt(unseen * squares / freedom / count)
    cubes = (deviations**3).sum(axis=0) + 1 / (1 + seen)
    lean = unseen * cubes / squares * (2 * t**2 + 1) / (6 * count)
    return half - lean, half + lean
