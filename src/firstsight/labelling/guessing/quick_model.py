"""The quick model behind the guesses: an average of linear models, with nothing tuned."""

from dataclasses import dataclass, replace

import numpy as np

from firstsight.labelling.pile import Features
from firstsight.linear.losses import CrossEntropy
from firstsight.linear.problem import Problem
from firstsight.linear.solver import Solver
from firstsight.linear.spectrum import Spectrum
from firstsight.targets.answers import Truth
from firstsight.targets.calibration import fit_temperature
from firstsight.targets.objectives import Softmax
from firstsight.transforms.whitening import whitening_matrix
from firstsight.utils.arrays import fixed_sample, rank_in_class

_MOST_ROWS = 3000
_WEAKER_REG, _TOLERANCE = 30, 0.02
_USUAL_INVERSE_TEMPERATURE = 3.0
_ROWS_TO_CALIBRATE = 20
_ABSENT = -30.0  # the score of a class that has no rows


@dataclass(frozen=True)
class QuickModel:
    """logits = Z @ coef.T + intercept"""

    coef: np.ndarray
    intercept: np.ndarray
    half: "QuickModel | None" = None  # what the earlier half of each class's labels gives

    @classmethod
    def fit(
        cls, features: Features, rows: np.ndarray, labels: np.ndarray, count: int
    ) -> "QuickModel":
        """`labels` follow `rows`, in the order that they were given, and run up to `count`.

        The earlier half's errors on the later half set the temperature.
        """
        kept = np.union1d(fixed_sample(len(rows), _MOST_ROWS), np.unique(labels, True)[1])
        rows, labels = rows[kept], labels[kept]
        is_early = rank_in_class(labels) < np.bincount(labels)[labels] / 2
        half = _average(features, rows[is_early], labels[is_early], count)
        factor = _USUAL_INVERSE_TEMPERATURE
        if np.count_nonzero(~is_early) >= _ROWS_TO_CALIBRATE:
            present, later = np.unique(labels), labels[~is_early]
            scores = half.logits(features.Z[rows[~is_early]])[:, present]
            truth = Truth.from_codes(np.searchsorted(present, later))
            factor = fit_temperature(scores, truth)[0].slopes
        whole = _average(features, rows, labels, count)
        return replace(
            whole, coef=factor * whole.coef, intercept=factor * whole.intercept, half=half
        )

    def logits(self, Z: np.ndarray) -> np.ndarray:
        return Z @ self.coef.T.astype(np.float32) + self.intercept.astype(np.float32)


def _average(features: Features, rows: np.ndarray, labels: np.ndarray, count: int) -> QuickModel:
    """Each view's scores are brought to a spread of 1 over the pile, and count alike."""
    present, codes = np.unique(labels, return_inverse=True)
    ready = np.flatnonzero(features.is_ready)
    pile = features.Z[ready[fixed_sample(len(ready), 512)]]
    views = features.space.views
    coef = np.zeros((count, pile.shape[1]))
    intercept = np.full(count, _ABSENT)
    intercept[present] = 0
    for columns, scale in views:
        fit = _discriminant if scale == "whiten" else _softmax
        W, b = fit(np.ascontiguousarray(features.Z[rows, columns]), codes, len(present))
        W, b = W - W.mean(axis=0), b - b.mean()
        spread = len(views) * (pile[:, columns] @ W.T + b).std() or 1
        coef[present, columns] += W / spread
        intercept[present] += b / spread
    return QuickModel(coef, intercept)


def _discriminant(Z: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nearest class mean after whitening, which is linear discriminant analysis."""
    objective, truth, mean = Softmax(count), Truth.from_codes(labels), np.zeros(Z.shape[1], "f")
    whitening = whitening_matrix(Z, np.arange(len(Z)), mean, objective, truth)
    coef, intercept = objective.discriminants(Z @ whitening, truth)
    return coef @ whitening.T, intercept


def _softmax(Z: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    spectrum = Spectrum.of(Z)
    problem = Problem.of(Z, spectrum.centre, labels, np.ones(len(Z)), count)
    solver = Solver(problem, spectrum, CrossEntropy())
    solution = solver.solve(solver.strongest_useful_reg / _WEAKER_REG, _TOLERANCE)
    return solver.loss.split(solution.coefficients)
