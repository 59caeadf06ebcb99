"""The data losses. Their arithmetic is in native/linear/losses.h; their policy is here."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from firstsight.linear.penalties import Penalty
from firstsight.linear.problem import Pass, Problem
from firstsight.linear.spectrum import Spectrum
from firstsight.utils.arrays import blocks
from firstsight.utils.scratch import allocate

_TRUSTED_CURVATURE = 0.005


@dataclass
class CrossEntropy:
    """Softmax's loss. It is smooth, so it has no multipliers to look after."""

    is_smooth: ClassVar = True
    compares_classes: ClassVar = True  # so that only the differences between scores matter
    penalised: ClassVar = slice(-1)  # all columns but the intercept
    default_tol: ClassVar = 1e-4
    stiffness: ClassVar = 0.0

    def at_zero(self, class_count: int) -> float:
        return float(np.log(class_count))

    def run_pass(self, problem: Problem, coefficients: np.ndarray, precise: bool) -> Pass:
        return problem.run_pass(coefficients, precise)

    def lower_bound(self, W: np.ndarray, data: Pass, penalty: Penalty, spectrum: Spectrum) -> float:
        """The objective less v' H^-1 v, for the smallest subgradient v.

        With H the L2 penalty's curvature alone, that is twice the duality gap, which says little
        when reg is tiny. So H also gets 1/200 of the loss's own mean curvature.
        """
        v = penalty.least_subgradient(W, data.gradient)
        curvature = _TRUSTED_CURVATURE * data.usable_curvature
        ridge = 2 * penalty.l2
        if penalty.l1:  # L1 itself pins the directions in which the data do not vary
            ridge += _TRUSTED_CURVATURE * curvature.mean() * spectrum.mean_variance
        newton_step = spectrum.solve(v, curvature, ridge, penalty.intercept_ridge(ridge))
        return data.loss + penalty.value(W) - float(np.vdot(v, newton_step))

    def split(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights and intercepts. Free intercepts can all move together, so they are centred."""
        return W[:, :-1].copy(), W[:, -1] - W[:, -1].mean()

    def soften(self, looseness: float, tol: float) -> None:
        pass

    def recentre(self, problem: Problem, W: np.ndarray, precise: bool, stiffen: float) -> None:
        pass


@dataclass
class Sigmoid(CrossEntropy):
    """For tags: the sum, over those that are known, of log(1 + exp(s)) - y * s."""

    compares_classes: ClassVar = False

    def at_zero(self, class_count: int) -> float:
        return float(class_count * np.log(2))

    def split(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return W[:, :-1].copy(), W[:, -1].copy()


@dataclass
class Hinge:
    """The Weston-Watkins hinge, made smooth by the method of multipliers.

    For a margin m, max(0, m) is the largest a*m with a in [0, 1]. Charging (a - multiplier)^2 /
    (2 * stiffness) for moving a rounds off the kink. Each `recentre` moves the multipliers to the
    a's found, and at their fixed point the smoothed problem has the hinge's own optimum. The a's
    of any pass are a feasible point of the dual, so the duality gap costs nothing.
    """

    is_smooth: ClassVar = False
    compares_classes: ClassVar = True
    penalised: ClassVar = slice(None)
    default_tol: ClassVar = 1e-3

    delta: float = 1.0
    overshoot: float = 0.0
    stiffness: float = np.inf
    multipliers: np.ndarray | None = None
    _looseness: float = 0.0

    def at_zero(self, class_count: int) -> float:
        return self.delta * (class_count - 1)

    def run_pass(
        self, problem: Problem, coefficients: np.ndarray, precise: bool, commit: bool = False
    ) -> Pass:
        shape = len(problem.rows), problem.class_count
        if self.multipliers is None or self.multipliers.shape != shape:
            self.multipliers = allocate(shape, np.float32)
        hinge = float(self.delta), self.overshoot, self.stiffness, self.multipliers, commit
        return problem.run_pass(coefficients, precise, hinge)

    def lower_bound(self, W: np.ndarray, data: Pass, penalty: Penalty, spectrum: Spectrum) -> float:
        """The dual objective."""
        offset = data.loss - data.slack - float(np.vdot(data.gradient, W))
        return penalty.dual(offset, data.gradient, W)

    def split(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return W[:, :-1].copy(), W[:, -1].copy()

    def soften(self, looseness: float, tol: float) -> None:
        """Starts a fit. `looseness` is about the size that the multipliers will have."""
        if self.multipliers is not None and looseness < self._looseness:
            # Those on the margin are in proportion to reg. Those past it stay at 1.
            for block in blocks(*self.multipliers.shape):
                part = self.multipliers[block]
                part[part < 1] *= looseness / self._looseness
        self._looseness = looseness
        self.stiffness = float(min(1, 10 * looseness * self.delta) / self.delta)
        # On separable data the objective is tiny, and the least violation would outweigh it.
        self.overshoot = float(self.delta * tol / 4)

    def recentre(self, problem: Problem, W: np.ndarray, precise: bool, stiffen: float) -> None:
        self.run_pass(problem, W, precise, commit=True)
        self.stiffness *= stiffen


Loss = CrossEntropy | Hinge
LOSSES: dict[str, type[Loss]] = {"cross-entropy": CrossEntropy, "sigmoid": Sigmoid, "hinge": Hinge}
