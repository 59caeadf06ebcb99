"""The rows of one fit, and a threaded pass of the native kernel over them."""

from dataclasses import dataclass
from math import ceil, log2, sqrt

import numpy as np

from firstsight import _native
from firstsight.utils.arrays import blocks
from firstsight.utils.parallel import instruction_set, parallel_map
from firstsight.utils.scratch import filled

_WORK_WORTH_A_THREAD = 1 << 22
_WORK_IN_CALL = 1 << 31  # multiplications between two chances to answer Ctrl-C


@dataclass(frozen=True)
class Pass:
    """The mean loss at some coefficients. native/linear/pass.h explains the fields."""

    loss: float
    smoothed: float
    slack: float
    moved: float
    gradient: np.ndarray
    curvature: np.ndarray

    @property
    def usable_curvature(self) -> np.ndarray:
        """Never zero, and never so uneven that one class's step dwarfs the others'."""
        return np.maximum(self.curvature, max(1e-3 * self.curvature.mean(), 1e-15))


@dataclass(frozen=True)
class Problem:
    """`rows` index X, so that folds share it. Labels and weights follow `rows`."""

    X: np.ndarray
    centre: np.ndarray  # near the mean row: subtracting it keeps float32 accurate
    rows: np.ndarray
    labels: np.ndarray  # int32, from 0 up to class_count; or int8, a row of tags: 1, 0 or -1
    weights: np.ndarray  # they sum to 1
    class_count: int

    @classmethod
    def of(
        cls,
        X: np.ndarray,
        centre: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        class_count: int,
        rows: np.ndarray | None = None,
    ) -> "Problem":
        rows = np.arange(len(X)) if rows is None else rows
        labels = np.ascontiguousarray(labels, np.int32 if labels.ndim == 1 else np.int8)
        return cls(X, centre, rows, labels, weights / weights.sum(), class_count)

    @property
    def shape(self) -> tuple[int, int]:
        return self.class_count, self.X.shape[1] + 1

    def run_pass(
        self,
        coefficients: np.ndarray,
        precise: bool,
        hinge: tuple[float, float, float, np.ndarray, bool] | None = None,
    ) -> Pass:
        centred = coefficients.copy()
        centred[:, -1] += coefficients[:, :-1] @ self.centre

        def run(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            gradient, curvature = np.zeros(self.shape), np.zeros(self.class_count)
            labels, tags = self.labels[part], []
            if labels.ndim == 2:
                labels, tags = np.zeros(len(labels), np.int32), [labels]
            totals = _native.linear_pass(
                instruction_set(), precise, self.X, self.centre,
                self.rows[part], labels, self.weights[part],
                centred, gradient, curvature,
                hinge and (*hinge[:3], hinge[3][part], hinge[4]), *tags,
            )  # fmt: skip
            return np.array(totals), gradient, curvature

        parts = parallel_map(run, self._parts())
        sums = next(parts)
        for part in parts:
            for total, addend in zip(sums, part, strict=True):
                total += addend
        (loss, smoothed, slack, moved), gradient, curvature = sums
        gradient[:, :-1] += gradient[:, -1:] * self.centre
        return Pass(loss, smoothed, slack, moved, gradient, curvature)

    def _parts(self) -> list[slice]:
        """They do not depend on the threads, so neither does the rounding of the sums."""
        work = len(self.rows) * self.shape[0] * self.shape[1]
        worthwhile = min(sqrt(len(self.rows) / 200), 2 * work / _WORK_WORTH_A_THREAD)
        count = max(2 ** int(log2(max(1, worthwhile))), ceil(work / _WORK_IN_CALL))
        return blocks(len(self.rows), 1, ceil(len(self.rows) / count))


def scores(X: np.ndarray, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """X W' + b in float64, a block at a time."""
    return filled((len(X), len(coef)), float, lambda part: X[part] @ coef.T + intercept, X.shape[1])
