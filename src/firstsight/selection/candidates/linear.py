"""The SVM and softmax as candidates. Each value of reg starts from the answer for the last."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.linear.conditioning import far_offsets
from firstsight.linear.losses import LOSSES
from firstsight.linear.path import solve_folds, walk_grid
from firstsight.linear.problem import Problem
from firstsight.linear.solver import Solution, Solver
from firstsight.linear.spectrum import Spectrum
from firstsight.model.on_features.heads import LinearHead
from firstsight.selection.candidates.trials import Family, Judge, Trial
from firstsight.selection.splits.plan import LARGE, MANY_CLASSES
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings.groups import Search
from firstsight.targets.target import Target
from firstsight.utils.scratch import stacked
from firstsight.utils.workers import distributed_map

# An average's member tries the strongest useful reg divided by these. Noisy labels need the first.
_MEMBER_DIVISORS = 1, 5, 30
_FEW_ROWS = 400
_LOOSER = 10  # for fits that are only scored. The one that is saved has the full tolerance.


@dataclass(frozen=True)
class LinearSpec(Family):
    keeps_rows: ClassVar = False

    reg: float | None  # None for a value that suits the data's scale
    l1_ratio: float

    @classmethod
    def families(cls, classifier: str, reduce: str, task: Task, settings: Search) -> list[Family]:
        usual = task.extractor.default_scale
        if usual == "none" and far_offsets(task.X).any():
            usual = "center"
        return [
            cls(classifier, scale, reduce, settings.reg[0] if settings.reg else None, ratio)
            for scale in settings.scale or [usual]
            for ratio in settings.l1_ratio
        ]

    @classmethod
    def sweep(
        cls, families: list[Self], folds: list[TransformedFold], judge: Judge, settings: Search
    ) -> Iterator[list[Trial]]:
        """On a cluster, each family takes a worker."""
        if not any(family.l1_ratio for family in families):
            folds = [fold if (axes := _span(fold)) is None else fold.along(axes) for fold in folds]
        is_shared = all(fold.transform.matrix is None for fold in folds)  # one preconditioner
        spectra = [(folds[0] if is_shared else fold).spectrum for fold in folds]
        paths = ((f, list(map(f._solver, folds, spectra))) for f in families)
        held_out = [fold.held_out for fold in folds]
        return distributed_map(partial(_walk_path, judge, settings.reg, held_out), paths)

    def fit(self, fold: TransformedFold) -> tuple[LinearHead, dict[str, Any]]:
        if not self.l1_ratio and (axes := _span(fold)) is not None:
            head, figures = self.fit(fold.along(axes))
            return replace(head, coef=head.coef @ axes.T), figures
        solver = self._solver(fold, fold.spectrum)
        reg = solver.strongest_useful_reg / 10 if self.reg is None else self.reg
        tol = solver.loss.default_tol * (_LOOSER if fold.task.is_for_validation else 1)
        solution = solver.solve(reg, tol)
        figures = {"objective": solution.objective, "gap": solution.gap}
        return self.head(solver, solution), figures | {"converged": bool(solution.meets(tol))}

    @property
    def fits_weights(self) -> bool:
        """The hinge may ignore a rare class altogether, and then no threshold could find it."""
        return self.classifier == "svm"

    def offsets(self, target: Target) -> np.ndarray | None:
        return -np.log(target.as_classification("The SVM").weights) if self.fits_weights else None

    def for_share(self, share: float) -> Self:
        """The loss is a mean, so the same prior on the weights needs a larger reg."""
        return replace(self, reg=self.reg and self.reg / share)

    def head(self, solver: Solver, solution: Solution) -> LinearHead:
        return LinearHead(self.classifier, *solver.loss.split(solution.coefficients))

    def _solver(self, fold: TransformedFold, spectrum: Spectrum) -> Solver:
        target, truth, (X, places) = fold.task.target, fold.truth, fold.train_in_place
        loss = LOSSES[target.objective.solver_losses[self.classifier]]
        weights = target.row_weights(truth) if self.fits_weights else np.ones(len(truth))
        width = target.objective.width
        problem = Problem.of(X, spectrum.centre, truth.codes, weights, width, places)
        return Solver(problem, spectrum, loss(), self.l1_ratio)


def _span(fold: TransformedFold) -> np.ndarray | None:
    """Axes for few, wide rows. Under L2 the best weights lie in their span."""
    count, width = len(fold.train_rows), fold.transform.width_for(fold.task.X.shape[1])
    if count > min(_FEW_ROWS, width / 2):
        return None
    return np.linalg.qr(fold.train.T.astype(float))[0]


def _walk_path(
    judge: Judge,
    regs: tuple[float, ...] | None,
    held_out: list[np.ndarray],
    path: tuple[LinearSpec, list[Solver]],
) -> list[Trial]:
    (family, solvers), trials = path, list[Trial]()

    def try_reg(reg: float) -> float:
        solutions = solve_folds(solvers, reg, _LOOSER * solvers[0].loss.default_tol)
        heads = map(family.head, solvers, solutions)
        scores = stacked([head.scores(rows) for head, rows in zip(heads, held_out, strict=True)])
        trials.append(judge.trial(replace(family, reg=reg), scores, family.is_member))
        best = min(trials, key=lambda trial: trial.log_loss)  # the one that may join an average
        trials[:] = [trial if trial is best else replace(trial, scores=None) for trial in trials]
        return trials[-1].accuracy

    if family.is_member:
        regs = tuple(float(f"{solvers[0].strongest_useful_reg / n:.0e}") for n in _MEMBER_DIVISORS)
    for reg in sorted(regs or [], reverse=True):
        try_reg(reg)
    if not regs:
        problem = solvers[0].problem
        is_slow = len(problem.rows) > LARGE / 2 or problem.class_count >= MANY_CLASSES
        walk_grid(
            solvers[0], try_reg, drop_losers=is_slow, coarse=problem.class_count >= MANY_CLASSES
        )
    return trials
