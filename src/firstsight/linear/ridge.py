"""Ridge regression: the W and b that minimise mean_i |W x_i + b - y_i|² + reg |W|².

With X and Y centred, W' = (X'X + n reg I)^-1 X'Y = X' (X X' + n reg I)^-1 Y. The smaller of the two
Gram matrices is computed once. X'X is summed over blocks of rows, so any number of them fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from firstsight.utils.arrays import blocks, fixed_sample

_BLOCK_VALUES = 1 << 22
_SMALLEST_PENALTY = 1e-6  # of the Gram matrix's trace, below which float32 cannot solve it


@dataclass(frozen=True)
class Ridge:
    gram: np.ndarray
    right_side: np.ndarray
    centred_rows: np.ndarray | None  # if the Gram matrix is X X'
    row_mean: np.ndarray
    target_mean: np.ndarray
    count: int

    @classmethod
    def of(
        cls, rows_of: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, targets: np.ndarray
    ) -> Self:
        """`rows_of` gives the features of some of `rows`."""
        target_mean, count = targets.mean(axis=0, dtype=float), len(rows)
        Y = (targets - target_mean).astype(np.float32)
        near_mean = rows_of(rows[fixed_sample(count, 64)]).mean(axis=0, dtype=float)
        width = len(near_mean)

        def shifted(some: np.ndarray) -> np.ndarray:
            return np.subtract(rows_of(some), near_mean.astype(np.float32), dtype=np.float32)

        if count <= width:
            X = shifted(rows)
            X -= (offset := X.mean(axis=0))
            return cls(X @ X.T, Y, X, near_mean + offset, target_mean, count)
        gram, products = np.zeros((width, width), np.float32), np.zeros((width, Y.shape[1]), "f")
        offset = np.zeros(width)
        for block in blocks(count, width, _BLOCK_VALUES):
            X = shifted(rows[block])
            gram += X.T @ X
            products += X.T @ Y[block]
            offset += X.sum(axis=0) / count
        gram -= np.outer(count * offset, offset).astype(np.float32)
        return cls(gram, products, None, near_mean + offset, target_mean, count)

    def solve(self, regs: Sequence[float]) -> list[tuple[np.ndarray, np.ndarray]]:
        """W and b for each reg. A few Cholesky factors cost less than one eigendecomposition."""
        least, solutions = _SMALLEST_PENALTY * float(np.trace(self.gram)) + 1e-30, []
        for reg in regs:
            system = self.gram.copy()
            system[np.diag_indices_from(system)] += max(self.count * reg, least)
            factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
            solutions.append(linalg.cho_solve(factor, self.right_side, check_finite=False).T)
        weights = np.vstack(solutions)
        if self.centred_rows is not None:
            weights = weights @ self.centred_rows
        each = np.split(weights.astype(float), len(regs))
        return [(W, self.target_mean - W @ self.row_mean) for W in each]
