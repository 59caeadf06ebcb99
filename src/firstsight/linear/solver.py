"""One solver for every loss and penalty: preconditioned L-BFGS, inside a method of multipliers.

Softmax with L2 is smooth, and takes a single descent. The hinge and L1 have kinks, which their
multipliers round off. That is an augmented Lagrangian: minimise with L-BFGS until the predicted
decrease is under 5% of the dual step's gain, then update the multipliers, and go on.

It stops when the objective is within `tol`, relatively, of the lower bound that the loss gives.
"""

from dataclasses import dataclass, replace
from math import prod, sqrt

import numpy as np

from firstsight.linear.hessians import ClassHessians, passes_before_hessians
from firstsight.linear.lbfgs import History, Point, Precondition, line_search
from firstsight.linear.losses import Loss
from firstsight.linear.penalties import Penalty
from firstsight.linear.problem import Pass, Problem
from firstsight.linear.spectrum import Spectrum
from firstsight.utils.parallel import serial_blas

MAX_PASSES = 10_000
_FLOAT32_TOL = 1e-6  # tighter fits compute in float64, still without a copy of X
_LEFT_TO_GAIN = 0.05
_SHORTEST_ROUND, _EASY_ROUND, _HARD_ROUND, _LONGEST_ROUND = 3, 12, 45, 200
_STIFFEN = 1.5
_REG_STEP, _ROUGH_TOL = 8, 0.05


@dataclass(frozen=True)
class Solution:
    coefficients: np.ndarray
    objective: float
    gap: float  # how far above the optimum the objective may be
    passes: int

    def meets(self, tol: float) -> bool:
        return self.gap <= tol * self.objective + 1e-12  # without a penalty the optimum may be 0


@dataclass(frozen=True)
class _Detail:
    data: Pass
    moved: float  # what the multipliers would gain by moving


class Solver:
    """Each call of `solve` starts from where the last one ended, which makes paths cheap."""

    def __init__(
        self,
        problem: Problem,
        spectrum: Spectrum,
        loss: Loss,
        l1_ratio: float = 0.0,
        has_intercept: bool = True,
    ) -> None:
        self.problem, self.spectrum, self.loss = problem, spectrum, loss
        self.l1_ratio, self.has_intercept = l1_ratio, has_intercept
        self._start = np.zeros(problem.shape)
        self._reg = self.strongest_useful_reg
        self._signs: np.ndarray | float = 0.0
        if problem.labels.ndim == 2 and has_intercept:  # from each tag's odds
            yes, no = (problem.weights @ (problem.labels == tick) + 1e-6 for tick in (1, 0))
            self._start[:, -1] = np.log(yes / no)

    @property
    def strongest_useful_reg(self) -> float:
        """Read as a prior, L2 expects scores of variance total_variance / (2 * reg * N).

        Softmax seldom wants that below 1, nor the hinge below 1/10. An L1 penalty zeroes all that
        pulls less than it does, and noise pulls with about sqrt(variance / N).
        """
        count, ratio = len(self.problem.rows), self.l1_ratio
        for_l2 = self.spectrum.total_variance / (2 * count)
        for_l1 = sqrt(self.spectrum.mean_variance / count)
        return (1 if self.loss.is_smooth else 10) / (ratio / for_l1 + (1 - ratio) / for_l2)

    def solve(self, reg: float, tol: float, max_passes: int = MAX_PASSES) -> Solution:
        """A weak reg is reached through rough fits at stronger ones, which is the shorter way."""
        spent = 0
        gradual = self.loss.is_smooth and reg > 0  # the hinge's multipliers gain nothing by it
        while gradual and (step := self._reg / _REG_STEP) > 2 * reg and spent < max_passes // 4:
            spent += self._solve_at(step, max(tol, _ROUGH_TOL), min(100, max_passes // 4)).passes
        solution = self._solve_at(reg, tol, max_passes - spent)
        return replace(solution, passes=spent + solution.passes)

    def _solve_at(self, reg: float, tol: float, max_passes: int) -> Solution:
        penalty = Penalty.of(reg, self.l1_ratio, self.loss.penalised, self.has_intercept)
        l1_as_curvature = penalty.l1 * np.sqrt(self.spectrum.mean_variance)
        penalty.stiffness = (1 if self.loss.is_smooth else 10) * l1_as_curvature
        penalty.multipliers = self._signs
        strength = 2 * (penalty.l2 + 5 * l1_as_curvature) * len(self.problem.rows)
        self.loss.soften(strength / (self.spectrum.total_variance + 1e-12) or 1e-3, tol)
        with serial_blas():
            solution = _Descent(self, penalty, tol, max_passes).run(self._start)
        self._start, self._signs, self._reg = solution.coefficients, penalty.multipliers, reg
        return solution


class _Descent:
    """The state of one fit."""

    def __init__(self, solver: Solver, penalty: Penalty, tol: float, max_passes: int) -> None:
        self.problem, self.spectrum, self.loss = solver.problem, solver.spectrum, solver.loss
        self.penalty, self.tol, self.max_passes = penalty, tol, max_passes
        self.precise, self.stalled = tol < _FLOAT32_TOL, False
        self.history = History(prod(self.problem.shape))
        self.passes, self.lower_bound = 0, 0.0
        self.best = Solution(np.zeros(self.problem.shape), 0.0, np.inf, 0)
        self.hessians: ClassHessians | None = None
        is_plain = self.loss.is_smooth and penalty.has_intercept and penalty.l2 and not penalty.l1
        self.hessians_after = passes_before_hessians(self.problem) if is_plain else np.inf

    def run(self, start: np.ndarray) -> Solution:
        while True:
            point, steps = self._descend(self._evaluate(start))
            start, data = point.position, point.detail.data
            stiffen = (
                _STIFFEN if steps < _EASY_ROUND else 1 / _STIFFEN if steps > _HARD_ROUND else 1
            )
            if self.penalty.l1:
                sparse = self.penalty.recentre(start, stiffen if self.loss.is_smooth else 1)
                self._judge(sparse, self._run_pass(sparse), point)
            else:
                self._judge(start, data, point)
            if self._finished():
                return replace(self.best, passes=self.passes)
            # A stiffer hinge helps only while its multipliers are what holds the gap open.
            if stiffen > 1 and data.slack < 0.3 * self.best.gap:
                stiffen = 1
            self.loss.recentre(self.problem, start, self.precise, stiffen)

    def _descend(self, point: Point[_Detail]) -> tuple[Point[_Detail], int]:
        for step in range(_LONGEST_ROUND):
            direction = self.history.direction(point.gradient, self._preconditioner(point))
            to_gain = -np.vdot(direction, point.gradient) / 2
            if to_gain <= self.tol * point.value and not self.penalty.l1:
                self._judge(point.position, point.detail.data, point)
            round_is_over = step >= _SHORTEST_ROUND and to_gain < _LEFT_TO_GAIN * point.detail.moved
            if round_is_over or self._finished():
                break
            noise = abs(point.value) * (1e-14 if self.precise else 1e-6)
            if following := line_search(self._evaluate, point, direction, noise):
                self.history.remember(point, following)
                point = following
            elif self.history:
                self.history.clear()
            else:  # rounding hides the way down
                self.stalled = self.precise and not point.detail.moved
                self.precise = True
                break
        return point, step

    def _run_pass(self, W: np.ndarray) -> Pass:
        self.passes += 1
        return self.loss.run_pass(self.problem, W, self.precise)

    def _evaluate(self, W: np.ndarray) -> Point[_Detail]:
        data = self._run_pass(W)
        (value, gradient, moved) = self.penalty.smoothed(W)
        detail = _Detail(data, data.moved + moved)
        return Point(W, data.smoothed + value, data.gradient + gradient, detail)

    def _preconditioner(self, point: Point[_Detail]) -> Precondition:
        data, penalty = point.detail.data, self.penalty
        # With no margin inside its rounded kink the hinge shows no curvature, though it has some.
        curvature = data.usable_curvature + self.loss.stiffness / len(self.problem.rows)
        ridge = 2 * penalty.l2 + penalty.stiffness
        if self.passes >= self.hessians_after:
            self.hessians = ClassHessians.at(point.position, self.problem, self.spectrum, ridge)
            self.hessians_after *= 3

        def precondition(gradient: np.ndarray) -> np.ndarray:
            if self.hessians:
                step = self.hessians.solve(gradient)
            else:
                of_intercept = penalty.intercept_ridge(ridge)
                step = self.spectrum.solve(gradient, curvature, ridge, of_intercept)
            # Adding one vector to every class changes no loss, and under L2 the best one is zero.
            return (
                step - step.mean(axis=0) if self.loss.compares_classes and not penalty.l1 else step
            )

        return precondition

    def _judge(self, W: np.ndarray, data: Pass, point: Point[_Detail]) -> None:
        """Makes W the answer so far. It is `point`, or under L1 its sparse twin."""
        objective = data.loss + self.penalty.value(W)
        # The hinge's dual is nearly feasible only where the descent ended.
        witness = (W, data) if self.loss.is_smooth else (point.position, point.detail.data)
        lower_bound = max(self.loss.lower_bound(*witness, self.penalty, self.spectrum), 0)
        if not self.loss.is_smooth and not self.penalty.l1:  # a true bound holds for good
            lower_bound = self.lower_bound = max(lower_bound, self.lower_bound)
        self.best = Solution(W, objective, abs(objective - lower_bound), self.passes)

    def _finished(self) -> bool:
        return self.best.meets(self.tol) or self.stalled or self.passes >= self.max_passes
