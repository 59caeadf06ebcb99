"""From scores to probabilities that mean what they say, fitted on held-out rows."""

from dataclasses import dataclass

import numpy as np

from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import serial_blas

_SAMPLE_SCORES = 1 << 21
_EXACT_RANKS, _BINS = 24, 24


@dataclass(frozen=True)
class Calibration:
    """probabilities = softmax(inverse_temperature * scores + offsets)

    Offsets are zero unless classes are weighted. A fit that separates its training rows hardly
    feels their weights, so the offsets are the weights' logarithms, times a factor that the
    held-out rows choose.
    """

    inverse_temperature: float
    offsets: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.inverse_temperature * scores + self.offsets

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        logits = self.logits(scores)  # SciPy would slow `predict`
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits, out=logits)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds


def calibrate(
    scores: np.ndarray, labels: np.ndarray, class_weights: np.ndarray
) -> tuple[Calibration, float]:
    """The calibration of least weighted log loss, and that loss. A label of -1 is left out.

    With logits z = beta * scores + gamma * log_prior, over n rows of weights w, it minimises

        sum_i w_i * (logsumexp(z_i) - target * z_i[y_i])  +  (gamma - 1)^2 / (2n)

    `target` is Platt's: a few rows that are all right do not justify certainty. Logits sum to zero,
    so the share that he gives to wrong classes only shrinks the right one's.
    """
    from scipy.optimize import minimize

    known = np.flatnonzero(labels >= 0)
    known = known[fixed_sample(len(known), _SAMPLE_SCORES // scores.shape[1])]
    log_prior = np.log(class_weights) - np.log(class_weights).mean()
    if not len(known):
        return Calibration(1.0, log_prior), float(np.log(len(log_prior)))
    y, n = labels[known], len(known)
    scores = scores[known].astype(float, copy=False)
    scores -= scores.mean(axis=1, keepdims=True)
    scores /= (unit := np.sqrt(np.vdot(scores, scores) / scores.size) or 1.0)
    w = class_weights[y] / class_weights[y].sum()
    target = (n + 1 - 1 / (len(log_prior) - 1)) / (n + 2)
    observed = target * np.array([w @ scores[np.arange(n), y], w @ log_prior[y]])
    priors, log_sizes = log_prior, np.zeros(len(log_prior))
    if len(log_prior) > 2 * _EXACT_RANKS and not np.ptp(log_prior):
        scores, log_sizes = _binned_by_rank(scores)
        priors = np.zeros(len(log_sizes))
    scores = np.ascontiguousarray(scores.T)  # classes first: NumPy is faster so

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        beta, gamma = point
        z = beta * scores + (gamma * priors + log_sizes)[:, None]
        tops = z.max(axis=0)
        odds = np.exp(np.maximum(z - tops, -50, out=z), out=z)
        totals = odds.sum(axis=0)
        expected = np.array([np.einsum("kn,kn->n", odds, scores), priors @ odds]) @ (w / totals)
        value = w @ (tops + np.log(totals)) - point @ observed + (gamma - 1) ** 2 / (2 * n)
        return value, expected - observed + [0, (gamma - 1) / n]

    with serial_blas():
        best = minimize(
            objective, [2, 1], jac=True, method="L-BFGS-B", bounds=[(0.05, 200), (0, 2)]
        )
    return Calibration(float(best.x[0] / unit), best.x[1] * log_prior), float(best.fun)


def _binned_by_rank(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best scores, then the means of ever larger runs of the rest, and the runs' sizes
    as logarithms. Low scores count for little in a sum of exponentials, and lie close together.
    """
    ranked = np.sort(-scores.astype(np.float32), axis=1)
    later = np.geomspace(_EXACT_RANKS, scores.shape[1], _BINS, endpoint=False).astype(int)
    starts = np.union1d(np.arange(_EXACT_RANKS), later)
    sizes = np.diff(starts, append=scores.shape[1])
    return -np.add.reduceat(ranked, starts, axis=1) / sizes, np.log(sizes)
