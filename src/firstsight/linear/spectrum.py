"""The covariance of the features, as the solver's model of the objective's curvature.

For class k the Hessian is about  c_k * E[(x, 1)(x, 1)'] + ridge * I,  where c_k is the loss's mean
second derivative in that class's score. One eigendecomposition inverts this for every class, every
reg and every fold. It steers the solver and never moves the optimum, so folds may share it.
"""

from dataclasses import dataclass

import numpy as np

from firstsight.utils.arrays import blocks, column_means, fixed_sample, range_basis

_FULL_RANK_UP_TO = 1024
_RANK = 768
_SAMPLE_VALUES = 1 << 24
_COVARIANCE_WORK = 1 << 34


@dataclass(frozen=True)
class Spectrum:
    centre: np.ndarray
    axes: np.ndarray  # (rank, D), orthonormal, the widest first; float32 if that resolves them
    variances: np.ndarray  # along them
    rest: float  # stands for the variance in every other direction
    mean_variance: float

    @property
    def total_variance(self) -> float:
        return self.mean_variance * len(self.centre)

    @classmethod
    def of(cls, X: np.ndarray, rows: np.ndarray | None = None) -> "Spectrum":
        rows, width = np.arange(len(X)) if rows is None else rows, X.shape[1]
        budget = (
            _COVARIANCE_WORK // width**2 if width <= _FULL_RANK_UP_TO else _SAMPLE_VALUES // width
        )
        centre = column_means(X, rows)
        rows = rows[fixed_sample(len(rows), max(64, budget))]
        if X.dtype != np.float64:
            centre = centre.astype(np.float32).astype(float)  # as the kernel holds it
        if width <= _FULL_RANK_UP_TO:
            covariance = np.zeros((width, width))
            for block in blocks(len(rows), width):
                centred = _centred(X[rows[block]], centre)
                covariance += centred.T @ centred
            variances, axes = np.linalg.eigh(covariance / len(rows))
            total = variances.sum()
        else:
            sample = _centred(X[rows], centre)
            variances, axes = _leading_axes(sample)
            total = np.einsum("nd,nd->", sample, sample, dtype=float) / len(sample)
        top = variances[-1] if variances[-1] > 0 else 1.0
        resolution = 1e-13 if width <= _FULL_RANK_UP_TO else 1e-5  # of float64 and float32 axes
        variances = np.maximum(variances[::-1], resolution * top)
        rest = float(variances[-1])
        rank = np.count_nonzero(variances > 2 * rest)
        axes = np.ascontiguousarray(axes.T[::-1][:rank], np.float32 if top < 3e4 * rest else float)
        return cls(centre, axes, variances[:rank], rest, float(total / width) or 1.0)

    def covariance(self) -> np.ndarray:
        wider = self.axes * np.sqrt(self.variances - self.rest)[:, None]
        return wider.T @ wider + self.rest * np.eye(len(self.centre))

    def solve(
        self, gradient: np.ndarray, curvature: np.ndarray, ridge: float, intercept_ridge: float
    ) -> np.ndarray:
        """The model Hessian's inverse times `gradient`. An infinite ridge pins the intercept."""
        c = curvature[:, None]
        # Axes along which the ridge outweighs the data are no different from the rest.
        rank = np.count_nonzero(self.variances * curvature.max() > ridge / 2)
        axes = self.axes[:rank]
        elsewhere = 1 / (c * self.rest + ridge)
        along = (1 / (c * self.variances[:rank] + ridge) - elsewhere).astype(axes.dtype)

        # Eliminating the intercept leaves a multiple of centre * centre', which Sherman and
        # Morrison's formula takes out.
        absorbed = c / (c + intercept_ridge)
        pull = gradient[:, :-1] - absorbed * gradient[:, -1:] * self.centre
        step = (pull.astype(axes.dtype) @ axes.T * along) @ axes + pull * elsewhere
        if intercept_ridge > 0:
            centre_step = (
                axes @ self.centre.astype(axes.dtype) * along
            ) @ axes + self.centre * elsewhere
            left = c * (1 - absorbed)
            reach = left * (centre_step @ self.centre)[:, None]
            step -= centre_step * left * (step @ self.centre)[:, None] / (1 + reach)
        intercept = (
            gradient[:, -1:] / (c + intercept_ridge) - absorbed * (step @ self.centre)[:, None]
        )
        return np.hstack([step, intercept])


def _centred(rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return np.subtract(rows, centre, out=np.empty(rows.shape, np.float32), casting="same_kind")


def _leading_axes(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances, ascending, and their axes as columns, by a randomised range finder."""
    rank = min(_RANK, len(sample))
    basis = range_basis(sample.T, rank)
    projected = (sample @ basis).astype(float)
    variances, axes = np.linalg.eigh(projected.T @ projected / len(sample))
    return variances, basis @ axes
