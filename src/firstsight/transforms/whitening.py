"""Whitening by the covariance within classes.

Directions in which images of one class differ, such as pose and light, are turned down, so that
what sets classes apart is left. The covariance S is shrunk to S + a*I, and `a` grows as the rows
get fewer, until the map only rotates.

Wide features are also reduced, to the widest axes of S and the directions (S + a*I)^-1 * mean that
tell the class means apart. If classes are Gaussian those directions hold all the evidence, and
every later fit is ten times smaller.
"""

import numpy as np
from scipy import linalg

from firstsight.targets.answers import Truth
from firstsight.targets.objectives import Objective
from firstsight.utils.arrays import blocks, fixed_sample, range_basis, unit_rows

_SHRINKAGE = 0.1  # of the mean variance
_WHOLE_UP_TO = 512
_AXES = 128
_SAMPLE_VALUES, _CACHED_VALUES = 1 << 26, 1 << 16


def whitened_width(width: int, outputs: int) -> int:
    """At most."""
    return width if width <= _WHOLE_UP_TO else min(width, _AXES + outputs)


def whitening_matrix(
    X: np.ndarray, rows: np.ndarray, mean: np.ndarray, objective: Objective, truth: Truth
) -> np.ndarray:
    width = X.shape[1]
    picked = fixed_sample(len(rows), max(_SAMPLE_VALUES // width, 4 * objective.width))
    residuals = np.empty((len(picked), width), np.float32)
    for block in blocks(len(picked), width, _CACHED_VALUES):
        np.subtract(X[rows[picked[block]]], mean, out=residuals[block], casting="same_kind")
    means = objective.subtract_label_effects(residuals, truth[picked])
    freedom = max(1, len(picked) - len(means))
    residuals /= np.float32(np.sqrt(freedom))  # now S = residuals' residuals

    within, between = (float(np.vecdot(m, m).sum(dtype=float)) for m in (residuals, means))
    variance = max(within, 1e-4 * between / len(means)) / width or 1.0
    shrinkage = variance * (_SHRINKAGE + 10 * width / freedom**2)
    if width <= _WHOLE_UP_TO:
        return _inverse_root(residuals.astype(float), shrinkage)
    discriminants = _solve(residuals, shrinkage, means.T)
    directions = unit_rows(np.vstack([discriminants.T, _widest_axes(residuals)]))
    mixes = _orthonormal_mixes(directions)
    mixes = mixes @ _inverse_root(residuals @ directions.T @ mixes, shrinkage)
    return directions.T @ mixes.astype(np.float32)


def _inverse_root(residuals: np.ndarray, shrinkage: float) -> np.ndarray:
    """(S + a*I)^-1/2"""
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    return axes / np.sqrt(np.maximum(variances, 0) + shrinkage) @ axes.T


def _solve(residuals: np.ndarray, shrinkage: float, targets: np.ndarray) -> np.ndarray:
    """(S + a*I)^-1 * targets, up to a factor. With fewer rows than features, in the N×N form."""
    is_wide = len(residuals) < residuals.shape[1]
    gram = residuals @ residuals.T if is_wide else residuals.T @ residuals
    gram[np.diag_indices_from(gram)] += shrinkage
    # The shrinkage bounds the condition number, so float32 is enough.
    factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    if not is_wide:
        return linalg.cho_solve(factor, targets).astype(np.float32)
    return targets - residuals.T @ linalg.cho_solve(factor, residuals @ targets).astype(np.float32)


def _widest_axes(residuals: np.ndarray) -> np.ndarray:
    """Rows that span them, roughly, by a randomised range finder."""
    return residuals if len(residuals) <= _AXES else range_basis(residuals, _AXES).T @ residuals


def _orthonormal_mixes(directions: np.ndarray) -> np.ndarray:
    """directions' @ mixes is an orthonormal basis, with no column for what the others span."""
    rows = directions.astype(float)
    squares, mixes = np.linalg.eigh(rows @ rows.T)
    kept = squares >= min(1e-8, squares[-1])
    return mixes[:, kept] / np.sqrt(np.maximum(squares[kept], 1e-8))
