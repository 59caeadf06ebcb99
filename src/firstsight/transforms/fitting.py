"""Fitting --scale and --reduce on some rows."""

import re

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.transforms.affine import Affine
from firstsight.transforms.whitening import whitening_matrix
from firstsight.utils.arrays import blocks, column_means, fixed_sample, range_basis

SCALES = ("none", "center", "standard", "whiten")
_PCA_VALUES = 1 << 27
_NO_VARIANCE = 1e-13  # of the widest axis's: float32's rounding


def parse_reduce(reduce: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(pca|nca|random):([1-9][0-9]*)|none", reduce)):
        raise FirstsightError(
            f"--reduce must be like pca:128, nca:32 or random:256, not {reduce!r}."
        )
    return match[1] or "none", int(match[2] or 0)


def fit_transform(
    scale: str, reduce: str, X: np.ndarray, rows: np.ndarray, labels: np.ndarray, seed: int
) -> Affine:
    """`labels` follow `rows`. No other row of X is read."""
    method, size = parse_reduce(reduce)
    if size > X.shape[1]:
        raise FirstsightError(
            f"--reduce {reduce} asks for more than the {X.shape[1]} features there are."
        )
    if scale == "none" and method == "none":
        return Affine()
    parts = [rows[block] for block in blocks(len(rows), X.shape[1])]
    mean = column_means(X, rows)
    affine = Affine(np.asarray(mean, np.result_type(X, np.float32)))
    if scale == "standard":
        spread = np.sqrt(sum(np.square(X[part] - mean).sum(axis=0) for part in parts) / len(rows))
        constant = spread <= 1e-12 * np.abs(mean) + 1e-30
        affine = Affine(affine.mean, (1 / np.where(constant, 1, spread)).astype(np.float32))
    elif scale == "whiten":
        affine = affine.then(whitening_matrix(X, rows, labels, np.asarray(affine.mean)))
    if method == "none":
        return affine
    size = min(size, affine.width_for(X.shape[1]))
    return affine.then(_reduction(method, size, affine, X, rows, labels, seed).T)


def _reduction(
    method: str,
    size: int,
    scaled: Affine,
    X: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    seed: int,
) -> np.ndarray:
    if method == "random":
        return np.random.RandomState(seed).normal(
            0, size**-0.5, (size, scaled.width_for(X.shape[1]))
        )
    if method == "nca":
        from firstsight.transforms.nca import NCA

        if labels.ndim > 1:
            raise FirstsightError("--reduce nca needs one class an image, and not tags.")
        return NCA(size, random_state=seed).fit(scaled(X, rows), labels).components_
    sample = scaled(X, rows[fixed_sample(len(rows), max(size, _PCA_VALUES // X.shape[1]))])
    return principal_axes(sample, size)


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
