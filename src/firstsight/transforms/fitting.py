"""Fitting --scale and --reduce on some rows."""

import re
import warnings

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.transforms.affine import Affine
from firstsight.transforms.whitening import whitening_matrix
from firstsight.utils.arrays import blocks, column_means, fixed_sample

SCALES = ("none", "center", "standard", "whiten")
_PCA_VALUES = 1 << 27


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
    from sklearn.decomposition import PCA
    from sklearn.random_projection import GaussianRandomProjection

    from firstsight.transforms.nca import NCA

    if method == "random":
        return (
            GaussianRandomProjection(size, random_state=seed).fit(scaled(X, rows[:1])).components_
        )
    if method == "nca":
        return NCA(size, random_state=seed).fit(scaled(X, rows), labels).components_
    sample = scaled(X, rows[fixed_sample(len(rows), max(size, _PCA_VALUES // X.shape[1]))])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if nothing varies
        # Many axes are found well enough by one power iteration.
        pca = PCA(
            min(size, len(sample)),
            copy=False,
            iterated_power=1 if size >= 256 else "auto",
            random_state=seed,
        )
        return pca.fit(sample).components_
