"""Each class's own block of the Hessian, as a closer model of the curvature than the spectrum.

Near the optimum, only the rows that a class is unsure of bend its loss, and they vary in other ways
than all the rows do. Block k is  sum_i w_i p_ik (1 - p_ik) (x_i, 1)(x_i, 1)',  from a sample that
is drawn by those weights. Like the spectrum, it steers the solver and never moves the optimum.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.special import expit, softmax

from firstsight.linear.problem import Problem
from firstsight.linear.spectrum import Spectrum
from firstsight.utils.arrays import blocks, fixed_sample
from firstsight.utils.parallel import parallel_map

_ROWS_FOR_A_FEATURE = 4
_MOST_VALUES, _MOST_SCORES = 1 << 24, 1 << 22
_SHARE_OF_SPECTRUM = 0.01  # for directions in which the sample happens not to vary
_ROUNDING = 1e-6  # of a diagonal entry, which float32's sums may have lost
_FEWEST_PASSES = 10  # before which the probabilities still move too much


def passes_before_hessians(problem: Problem) -> float:
    """They are built once the passes so far have cost as much, so an easy fit never pays."""
    count, (classes, width) = len(problem.rows), problem.shape
    if classes * width**2 > _MOST_VALUES or count < 2 * _ROWS_FOR_A_FEATURE * width:
        return np.inf
    return max(_FEWEST_PASSES, (_ROWS_FOR_A_FEATURE + 1) * width**2 / (8 * count))


@dataclass(frozen=True)
class ClassHessians:
    centre: np.ndarray
    factors: list[np.ndarray]  # Cholesky's, for rows less the centre

    @classmethod
    def at(
        cls, W: np.ndarray, problem: Problem, spectrum: Spectrum, ridge: float
    ) -> "ClassHessians":
        """The intercept has no ridge."""
        places = fixed_sample(len(problem.rows), _MOST_SCORES // problem.class_count)
        rows, width = problem.rows[places], problem.shape[1]
        usual = np.eye(width)
        usual[:-1, :-1] = spectrum.covariance()
        ridges = np.append(np.full(width - 1, ridge), 0)

        def factor(bends: np.ndarray) -> np.ndarray:
            count, total = _ROWS_FOR_A_FEATURE * width, bends.sum()
            marks = (np.arange(count) + 0.5) * total / count
            drawn, times = np.unique(np.searchsorted(bends.cumsum(), marks), return_counts=True)
            sample = np.ones((len(drawn), width), np.float32)
            centre = problem.centre.astype(np.result_type(problem.X, np.float32))
            np.subtract(problem.X[rows[drawn]], centre, out=sample[:, :-1], casting="same_kind")
            sample *= np.sqrt(times / count, dtype=np.float32)[:, None]
            block = total * (sample.T @ sample + _SHARE_OF_SPECTRUM * usual)
            np.fill_diagonal(block, block.diagonal() * (1 + _ROUNDING * width**0.5) + ridges)
            return cholesky(block.T, overwrite_a=True, check_finite=False).astype(np.float32)

        return cls(problem.centre, list(parallel_map(factor, _bends(W, problem, places).T)))

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        centred = gradient.copy()
        centred[:, :-1] -= gradient[:, -1:] * self.centre
        step = np.empty_like(gradient)
        for k, factor in enumerate(self.factors):
            step[k] = cho_solve((factor, False), centred[k].astype(np.float32), check_finite=False)
        step[:, -1] -= step[:, :-1] @ self.centre
        return step


def _bends(W: np.ndarray, problem: Problem, places: np.ndarray) -> np.ndarray:
    """(rows, classes): the loss's second derivative in each score, by the row's weight."""
    coef = W[:, :-1].T.astype(np.result_type(problem.X, np.float32))

    def of_block(block: slice) -> np.ndarray:
        own = places[block]
        scores, labels = problem.X[problem.rows[own]] @ coef + W[:, -1], problem.labels[own]
        chances = softmax(scores, axis=1) if labels.ndim == 1 else expit(scores) * (labels >= 0)
        return problem.weights[own, None] * chances * (1 - chances)

    bends = np.vstack(list(parallel_map(of_block, blocks(len(places), problem.shape[1]))))
    return (bends + 1e-3 * bends.mean() + 1e-30) * len(problem.rows) / len(places)
