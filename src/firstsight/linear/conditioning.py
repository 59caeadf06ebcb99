"""Shrinking columns that are so much larger than the rest that rounding would hide the others."""

import numpy as np

from firstsight.utils.arrays import fixed_sample
from firstsight.utils.scratch import filled

_LARGEST_RANGE = 1e9
_UNEVEN = 100
_FAR = 1000


def tamed(X: np.ndarray, reg: float, l1_ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """X * factors, and the factors, which are mostly 1. Weights for X are the fit's * factors.

    A shrunk column's weight is penalised more than it should be. But the column is left so large
    that its weight is tiny, and the penalty on it is under a millionth either way.
    """
    factors = np.ones(X.shape[1])
    if X.dtype == np.uint8:
        return X, factors
    ranges = X.max(axis=0).astype(float) - X.min(axis=0)
    typical = np.quantile(ranges[ranges > 0], 0.5, method="lower") if ranges.any() else 1
    limit = min(_LARGEST_RANGE, max(_UNEVEN * typical, 1e5 * np.sqrt(reg), 1e7 * reg * l1_ratio))
    if ranges.max() <= 10 * limit:
        return X, factors
    factors = limit / np.maximum(ranges, limit)
    return filled(X.shape, X.dtype, lambda block: X[block] * factors), factors


def far_offsets(X: np.ndarray) -> np.ndarray:
    """For each column, a value of it if that is so far from zero that rounding would hide how it
    varies, as with timestamps. Otherwise 0.
    """
    sample = X[fixed_sample(len(X), 1000)]
    low = sample.min(axis=0).astype(float)
    high = sample.max(axis=0).astype(float)
    spread = np.where(high > low, high - low, (high - low).max() or np.inf)
    return np.where(np.abs(low) > _FAR * spread, (low + high) / 2, 0)
