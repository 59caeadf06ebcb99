"""Errors and intervals for means over rows that come in groups."""

import numpy as np

_Z = 1.959964
_BINS = 15
_SMALL_GAIN = 0.03


def standard_error(
    values: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Of a weighted mean, where groups are independent and their members are not."""
    weights = np.ones(len(values)) if weights is None else weights
    deviations = weights * (values - np.average(values, weights=weights)) / weights.sum()
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    return float(np.sqrt(totals @ totals * len(totals) / max(1, len(totals) - 1)))


def interval(right: np.ndarray, groups: np.ndarray) -> list[float]:
    """The 95% Wilson interval, (p + z²/2n ± z sqrt(p(1-p)/n + z²/4n²)) / (1 + z²/n).

    Related images count as less than one sample each: n is p(1-p) over the variance across groups.
    That serves too for the pseudo-values of any other figure from 0 to 1.
    """
    p = float(np.clip(right.mean(), 0, 1))
    sizes = np.unique(groups, return_counts=True)[1]
    n = len(right) ** 2 / float(sizes @ sizes)  # if each group were right or wrong as one
    if (n < len(right) or right.dtype != bool) and (
        error := standard_error(1.0 * right, groups)
    ) > 1e-9:
        effective = p * (1 - p) / error**2
        n = min(len(right), max(n, effective)) if right.dtype == bool else max(1, effective)
    centre = p + _Z**2 / (2 * n)
    half = _Z * np.sqrt(p * (1 - p) / n + (_Z / (2 * n)) ** 2)
    low, high = (float(end / (1 + _Z**2 / n)) for end in (centre - half, centre + half))
    return [min(p, max(0.0, low)), max(p, min(1.0, high))]


def interval_of_errors(errors: np.ndarray, groups: np.ndarray) -> list[float]:
    """The 95% interval of the mean of positive errors. They are skewed, and so is it."""
    mean, count = float(errors.mean()), len(np.unique(groups))
    quantile = _Z + 2.5 / max(1, count - 2)  # nearly Student's
    ratio = np.exp(quantile * (standard_error(errors, groups) / mean if mean and count > 1 else 1))
    return [mean / float(ratio), mean * float(ratio)]


def paired_interval(gains: np.ndarray, groups: np.ndarray) -> list[float]:
    """The 95% interval of a difference in accuracy. Each image's gain is -1, 0 or 1."""
    mean, half = float(gains.mean()), _Z * _paired_error(gains, groups)
    return [max(-1.0, mean - half), min(1.0, mean + half)]


def trend(gains: np.ndarray, groups: np.ndarray) -> str:
    """Whether accuracy is "rising" beyond its error, surely about "level", or "unclear"."""
    if gains.mean() > _paired_error(gains, groups):
        return "rising"
    return "level" if paired_interval(gains, groups)[1] < _SMALL_GAIN else "unclear"


def _paired_error(gains: np.ndarray, groups: np.ndarray) -> float:
    """Half a gain and half a loss are added (Agresti and Min), as no change seen is no proof."""
    return float(np.hypot(standard_error(gains, groups), 1 / len(np.unique(groups))))


def reliability(
    confidence: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of 15 bins of confidence that is not empty: its size, confidence and accuracy."""
    bins = np.unique(np.minimum(confidence * _BINS, _BINS - 1).astype(int), return_inverse=True)[1]
    sizes = np.bincount(bins)
    return sizes, np.bincount(bins, confidence) / sizes, np.bincount(bins, right) / sizes


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over those bins."""
    sizes, stated, actual = reliability(confidence, right)
    return float(sizes @ np.abs(stated - actual) / max(1, sizes.sum()))


def upper_limit(held_out: np.ndarray, group_count: int, share: float) -> float:
    """The value that `share` of new rows will exceed, from held-out values."""
    limit = np.quantile(held_out, 1 - share, method="weibull")
    # A new row exceeds the largest of n with chance 1/(n+1). Past it, the tail is exponential.
    excess = 1 / (group_count + 1) / share
    if excess > 1:
        scale = (held_out.max() - np.median(held_out)) / np.log(group_count + 1)
        limit += np.log(excess) * scale
    return float(limit)


def share(is_true: np.ndarray, groups: np.ndarray) -> tuple[float | None, list[float] | None]:
    """The share of the rows and its interval, if there are any rows."""
    if not len(is_true):
        return None, None
    return float(is_true.mean()), interval(is_true, groups)
