"""From scores to probabilities that mean what they say, fitted on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firstsight.targets.answers import Truth
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.scratch import filled

_SAMPLE_SCORES = 1 << 21
_EXACT_RANKS, _BINS = 24, 24
_TEMPERATURE_STEPS, _SIGMOID_STEPS = 30, 7  # of Newton's method
_SLOPE_PRIOR = 16.0  # a tag's slope is expected within a quarter of the common one


@dataclass(frozen=True)
class Calibration:
    """outputs = slopes * scores + offsets"""

    slopes: Any  # one number, the inverse temperature, or one for each output
    offsets: np.ndarray

    @classmethod
    def none(cls, width: int) -> "Calibration":
        return cls(1.0, np.zeros(width))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return filled(scores.shape, float, lambda part: self.slopes * scores[part] + self.offsets)


def fit_temperature(scores: np.ndarray, truth: Truth) -> tuple[Calibration, float]:
    """The temperature of least log loss, and that loss.

    With logits z = beta * scores, centred in each of n rows, it minimises

        mean_i(logsumexp(z_i) - target * z_i[y_i])

    That is Platt's label smoothing: the target is about (n + 1) / (n + 2), not 1, since a few rows
    that are all right do not justify certainty.
    """
    known, labels = truth.labelled_rows, truth.values
    count = scores.shape[1]
    offsets = np.zeros(count)
    known = known[fixed_sample(len(known), _SAMPLE_SCORES // count)]
    if not (n := len(known)):
        return Calibration(1.0, offsets), float(np.log(count))
    scores = scores[known].astype(float, copy=False)
    scores -= scores.mean(axis=1, keepdims=True)
    unit = np.sqrt(np.vdot(scores, scores) / scores.size) or 1.0
    scores /= unit
    observed = (n + 1 - 1 / (count - 1)) / (n + 2) * scores[np.arange(n), labels[known]].mean()
    scores, sizes = (
        _binned_by_rank(scores) if count > 2 * _EXACT_RANKS else (scores, np.ones(count))
    )
    tops = scores.max(axis=1)
    below = np.ascontiguousarray(scores.T - tops)  # NumPy is faster with the classes first
    beta = 2.0
    for _ in range(_TEMPERATURE_STEPS):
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


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-60, 60)))


def fit_sigmoids(scores: np.ndarray, truth: Truth) -> Calibration:
    """Platt scaling for each tag: logit = a * z + b, where z is the score less its mean.

    First one `a` is fitted for all tags, and then each tag's own, held near it by a Gaussian prior.
    The targets are smoothed as Platt's are, so that a tag with no mistakes stays finite.
    """
    known = truth.is_known
    yes, count = truth.values.sum(axis=0), known.sum(axis=0)
    y = np.where(truth.values == 1, (yes + 1) / (yes + 1.2), 0.2 / (count - yes + 1.2))
    means = np.sum(scores, axis=0, where=known) / count.clip(1)
    z = known * (scores - means)
    unit = np.sqrt(np.square(z).sum() / max(1, count.sum())) or 1.0
    z /= unit
    slopes, common_slope = np.ones(len(yes)), 1.0
    offsets = np.log((yes + 0.5) / (count - yes + 0.5))
    for step in range(2 * _SIGMOID_STEPS):
        p = sigmoid(slopes * z + offsets)
        errors, variances = known * (p - y), known * p * (1 - p)
        gradient_a, gradient_b = (errors * z).sum(axis=0), errors.sum(axis=0)
        hessian_aa = (variances * z**2).sum(axis=0) + 1e-3
        hessian_ab = (variances * z).sum(axis=0)
        hessian_bb = variances.sum(axis=0) + 1e-3
        # The derivatives in a, with b at its best for each a.
        gradient = gradient_a - hessian_ab * gradient_b / hessian_bb
        curvature = hessian_aa - hessian_ab**2 / hessian_bb
        if step < _SIGMOID_STEPS:
            change = np.full(len(yes), gradient.sum() / curvature.sum())
            common_slope = slopes[0]
        else:
            prior = _SLOPE_PRIOR / max(common_slope, 0.5) ** 2
            change = (gradient + prior * (slopes - common_slope)) / (curvature + prior)
        change = np.clip(change, -np.maximum(slopes, 0.5), np.minimum(slopes / 2, slopes - 1e-3))
        slopes = slopes - change
        offsets = offsets - np.clip((gradient_b - hessian_ab * change) / hessian_bb, -4, 4)
    return Calibration(slopes / unit, offsets - slopes / unit * means)
