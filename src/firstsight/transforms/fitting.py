"""Fitting --scale and --reduce on some rows."""

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.targets.answers import Truth
from firstsight.targets.target import Target
from firstsight.transforms.affine import Affine
from firstsight.transforms.names import parse_reduce
from firstsight.transforms.pca import principal_axes
from firstsight.transforms.whitening import whitening_matrix
from firstsight.utils.arrays import blocks, column_means, fixed_sample

_PCA_VALUES = 1 << 27


def fit_transform(
    scale: str,
    reduce: str,
    X: np.ndarray,
    rows: np.ndarray,
    target: Target,
    truth: Truth,
    seed: int,
) -> Affine:
    """`truth` follows `rows`. No other row of X is read."""
    method, size = parse_reduce(reduce)
    if size > X.shape[1]:
        raise FirstsightError(
            f"--reduce {reduce} asks for more than the {X.shape[1]} features there are."
        )
    if scale == "none" and method == "none":
        return Affine()
    scaled = centring(X, rows, standardises=scale == "standard")
    if scale == "whiten":
        mean = np.asarray(scaled.mean)
        scaled = scaled.then(whitening_matrix(X, rows, mean, target.objective, truth))
    width = scaled.width_for(X.shape[1])
    size = min(size, width)
    if method == "random":
        return scaled.then(np.random.RandomState(seed).normal(0, size**-0.5, (size, width)).T)
    if method == "nca":
        from firstsight.transforms.nca import NCA

        nca = NCA(size, random_state=seed).fit(scaled(X, rows), target.strata(truth))
        return scaled.then(nca.components_.T)
    if method == "pca":
        sample = scaled(X, rows[fixed_sample(len(rows), max(size, _PCA_VALUES // X.shape[1]))])
        return scaled.then(principal_axes(sample, size).T)
    return scaled


def centring(X: np.ndarray, rows: np.ndarray, standardises: bool) -> Affine:
    exact_mean = column_means(X, rows)
    mean = np.asarray(exact_mean, np.result_type(X, np.float32))
    if standardises:
        parts = (X[rows[block]] for block in blocks(len(rows), X.shape[1]))
        spread = np.sqrt(sum(np.square(p - exact_mean).sum(axis=0) for p in parts) / len(rows))
        is_constant = spread <= 1e-12 * np.abs(exact_mean) + 1e-30
        return Affine(mean, (1 / np.where(is_constant, 1, spread)).astype(np.float32))
    return Affine(mean)
