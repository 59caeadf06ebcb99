"""The penalty l1 * sum|W| + l2 * sum W^2, which covers L1, L2 and the elastic net."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Penalty:
    """The L1 part is smoothed as the hinge is: |w| is the largest u*w with u in [-1, 1].

    `columns` selects the penalised coefficients. Multipliers are kept as u, so that they stay a
    good start when `reg` changes.
    """

    l1: float
    l2: float
    columns: slice
    has_intercept: bool = True
    stiffness: float = 0.0
    multipliers: np.ndarray | float = 0.0

    @classmethod
    def of(cls, reg: float, l1_ratio: float, columns: slice, has_intercept: bool) -> "Penalty":
        columns = columns if has_intercept else slice(-1)
        return cls(reg * l1_ratio, reg * (1 - l1_ratio), columns, has_intercept)

    def value(self, coefficients: np.ndarray) -> float:
        W = coefficients[:, self.columns]
        return float(self.l2 * np.vdot(W, W) + (self.l1 and self.l1 * np.abs(W).sum()))

    def intercept_ridge(self, ridge: float) -> float:
        if not self.has_intercept:
            return np.inf
        return ridge if self.columns == slice(None) else 0.0

    def smoothed(self, coefficients: np.ndarray) -> tuple[float, np.ndarray, float]:
        """A value, a gradient, and the charge for moving the multipliers."""
        W = coefficients[:, self.columns]
        gradient = np.zeros_like(coefficients)
        value, charge = self.l2 * np.vdot(W, W), 0.0
        gradient[:, self.columns] = 2 * self.l2 * W
        if self.l1:
            signs = self._signs(W)
            moved = self.l1 * (signs - self.multipliers)
            charge = float(np.vdot(moved, moved)) / (2 * self.stiffness)
            value += self.l1 * np.vdot(signs, W) - charge
            gradient[:, self.columns] += self.l1 * signs
        return float(value), gradient, charge

    def recentre(self, coefficients: np.ndarray, stiffen: float) -> np.ndarray:
        """Moves the multipliers, and returns the nearby coefficients that have exact zeros."""
        W, sparse = coefficients[:, self.columns], coefficients.copy()
        shifted = W + self.l1 * self.multipliers / self.stiffness
        sparse[:, self.columns] = _shrink(shifted, self.l1 / self.stiffness)
        self.multipliers = self._signs(W)
        self.stiffness *= stiffen
        return sparse

    def least_subgradient(self, coefficients: np.ndarray, loss_gradient: np.ndarray) -> np.ndarray:
        """The objective's smallest subgradient, which is zero only at the optimum."""
        W, result = coefficients[:, self.columns], loss_gradient.copy()
        smooth = result[:, self.columns] + 2 * self.l2 * W
        result[:, self.columns] = np.where(
            W == 0, _shrink(smooth, self.l1), smooth + self.l1 * np.sign(W)
        )
        return result

    def dual(self, offset: float, slopes: np.ndarray, near: np.ndarray) -> float:
        """The least that the objective can be, if the loss is at least offset + slopes . W.

        Without L2 that is minus infinity as soon as one slope exceeds l1. So, as solvers of linear
        programs do, we allow a dual residual and charge it at the size of the coefficients `near`.
        """
        excess = np.maximum(np.abs(slopes[:, self.columns]) - self.l1, 0)
        squares = float(np.vdot(excess, excess))
        charges = [squares / (4 * self.l2)] if self.l2 else []
        if self.l1:
            typical = abs(offset) * np.sqrt(squares / excess.size) / self.l1
            charges.append(typical + np.vdot(excess, np.abs(near[:, self.columns])))
        unpenalised = 2 * np.sqrt(squares) * (np.linalg.norm(near) or 1e100)
        return float(offset - min(charges, default=unpenalised))

    def descend(self, coefficients: np.ndarray, loss_gradient: np.ndarray, rate: float) -> None:
        """One gradient step, in place. L1's part of it stops at zero."""
        W = coefficients[:, self.columns]
        W *= 1 - 2 * rate * self.l2
        moving = slice(None) if self.has_intercept else slice(-1)
        coefficients[:, moving] -= rate * loss_gradient[:, moving]
        if self.l1:
            W[:] = _shrink(W, rate * self.l1)

    def _signs(self, W: np.ndarray) -> np.ndarray:
        return np.clip(self.multipliers + self.stiffness / self.l1 * W, -1, 1)


def _shrink(values: np.ndarray, by: float) -> np.ndarray:
    return values - np.clip(values, -by, by)
