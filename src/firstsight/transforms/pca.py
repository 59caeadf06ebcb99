"""The axes along which some rows vary most."""

import numpy as np

from firstsight.utils.arrays import range_basis

_NO_VARIANCE = 1e-13  # of the widest axis's: float32's rounding


def principal_axes(sample: np.ndarray, count: int) -> np.ndarray:
    """As rows, the widest first. An axis along which the sample does not vary is zero.

    Many axes are found well enough with no power iteration.
    """
    sample = sample - sample.mean(axis=0)
    if len(sample) > (size := min(count + 10, sample.shape[1])):
        basis = range_basis(sample, size)
        for _ in range(0 if count >= 256 else 3):
            basis = np.linalg.qr(sample @ (sample.T @ basis / (np.abs(sample).max() or 1)))[0]
        sample = basis.T @ sample
    rows = sample.astype(float)
    squares, mixes = (part[..., ::-1][..., :count] for part in np.linalg.eigh(rows @ rows.T))
    lengths = np.sqrt(np.where(squares > _NO_VARIANCE * squares[0], squares, np.inf))
    return ((mixes / lengths).T @ rows).astype(sample.dtype)
