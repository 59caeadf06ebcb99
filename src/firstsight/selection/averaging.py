"""Classifiers on several views of the features, and their average.

No view is best on all data. Each member is validated on the same folds, and the held-out rows then
weigh the members' calibrated scores. The linear members add up to one linear model.
"""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize

from firstsight.model.heads import CLASSIFIERS, AverageHead, LinearHead, NeighborHead, Voter
from firstsight.selection.class_names import ClassNameSpec
from firstsight.selection.linear_spec import LinearSpec
from firstsight.selection.neighbor_spec import NeighborSpec
from firstsight.selection.splits import Fold
from firstsight.selection.task import Task, TransformedFold
from firstsight.selection.trials import Family, Judge, Spec, Trial, Untuned
from firstsight.settings import Settings
from firstsight.targets.calibration import Calibration
from firstsight.transforms.whitening import centred_ticks, class_means
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import serial_blas
from firstsight.utils.scratch import filled

_CENTRED_WIDTH = 256
_VOTING_NEIGHBORS = 20
_MOST_ROWS_CARRIED = 50_000  # by an average, for its k-NN: about 30 MB with few classes
_PRIOR_ROWS = 10  # how many held-out rows the belief in equal weights is worth
_LEAST_WEIGHT = 0.03
_SAMPLE_SCORES = 1 << 19


@dataclass(frozen=True)
class NearestMeanSpec(Untuned):
    """score_c = -|x - mean_c|² / 2. After whitening, that is linear discriminant analysis."""

    def fit(self, fold: TransformedFold) -> tuple[LinearHead, dict[str, Any]]:
        if (truth := fold.task.truth[fold.train_rows]).ndim == 2:
            return _discriminants(fold.train, truth), {}
        means = class_means(fold.train, truth, len(fold.task.target.classes))
        return LinearHead("softmax", means, -np.square(means).sum(axis=1) / 2), {}


def _discriminants(rows: np.ndarray, tags: np.ndarray) -> LinearHead:
    """For each tag, the same between its rows and the others: ridge regression, rescaled."""
    ticks, rows = centred_ticks(tags), rows - rows.mean(axis=0)
    coef = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1], dtype="f"), rows.T @ ticks)
    spreads = np.sqrt(np.square(ticks).mean(axis=0)) + 1e-6
    return LinearHead("softmax", (coef / spreads).T.astype(float), np.zeros(tags.shape[1]))


@dataclass(frozen=True)
class AverageSpec(Spec):
    """scores = the sum, over the members, of weight * the member's logits"""

    keeps_rows: ClassVar = False
    is_preferred: ClassVar = True

    members: tuple[tuple[Spec, float, Calibration], ...]  # each with its weight

    def fit(self, fold: TransformedFold) -> tuple[AverageHead, dict[str, Any]]:
        """Every transform begins by taking off the same mean, which `fold` does for the average."""
        task, rows = fold.task, Fold(fold.train_rows, fold.train_rows[:0])
        count, width = len(task.target.classes), task.X.shape[1]
        coef, intercept, voters = np.zeros((count, width)), np.zeros(count), []
        figures: dict[str, Any] = {}
        for space, members in groupby(self.members, lambda member: member[0].space):
            seen = TransformedFold.fit(task, rows, *space)
            columns = task.columns(space[0])
            for spec, weight, calibration in members:
                head, of_member = spec.fit(seen)
                factors = np.full(count, weight * calibration.inverse_temperature)
                intercept += weight * calibration.offsets
                if isinstance(head, LinearHead):
                    coef[:, columns] += factors[:, None] * seen.transform.pulled_back(head.coef)
                    intercept += factors * head.intercept
                else:
                    assert isinstance(head, NeighborHead) and seen.transform.matrix is not None
                    voters.append(Voter(columns.start or 0, seen.transform.matrix, head, factors))
                figures = of_member if of_member and figures.get("converged", True) else figures
        return AverageHead(self.classifier, coef, intercept, tuple(voters)), figures

    def for_share(self, share: float) -> Self:
        members = ((spec.for_share(share), *factors) for spec, *factors in self.members)
        return replace(self, members=tuple(members))  # type: ignore[arg-type]

    def record(self) -> dict[str, Any]:
        members = [spec.record() | {"weight": weight} for spec, weight, _ in self.members]
        common = {"classifier": self.classifier, "scale": self.scale, "reduce": self.reduce}
        return common | {"pools": self.pools, "reg": None, "l1_ratio": 0.0, "members": members}


def member_families(task: Task, settings: Settings) -> list[Family]:
    """None where flags name a classifier, or fix the transform or the penalty."""
    fixed = settings.scale, settings.reg, settings.reduce != ("none",), any(settings.l1_ratio)
    if len(task.views) < 2 or any(fixed) or len(settings.classifier) < len(CLASSIFIERS):
        return []
    can_vote = len(task.X) <= _MOST_ROWS_CARRIED and not (
        settings.k or settings.metric or settings.vote
    )
    members: list[Family] = []
    for view in task.views:
        is_wide = view.scale == "center" and view.stop - view.start > 2 * _CENTRED_WIDTH
        reduce = f"pca:{_CENTRED_WIDTH}" if is_wide else "none"
        members.append(
            LinearSpec("softmax", view.scale, reduce, None, 0.0, pools=view.pools, is_member=True)
        )
        if view.scale == "whiten":
            members.append(NearestMeanSpec("nearest mean", view.scale, reduce, pools=view.pools))
        if view.scale == "whiten" and can_vote:
            how = _VOTING_NEIGHBORS, "cosine", "dino", "exact"
            members.append(
                NeighborSpec("knn", view.scale, reduce, *how, pools=view.pools, is_member=True)
            )
    return members + [
        ClassNameSpec("class names", "center", "none", pools=pools) for pools in task.name_vectors
    ]


def average(members: list[Trial], judge: Judge) -> Trial:
    weights = _weights(members, judge)
    least = _LEAST_WEIGHT * weights.sum()
    heaviest_linear = np.where([member.spec.keeps_rows for member in members], -1, weights).argmax()
    weights[heaviest_linear] = max(weights[heaviest_linear], least)  # heat maps need one
    kept = [(m, w) for m, w in zip(members, weights, strict=True) if w >= least]
    total = sum(weight for _, weight in kept)
    parts = [(m, float(weight / total), m.target.calibration) for m, weight in kept]

    def block(rows: slice) -> object:
        return sum(weight * own.logits(member.kept_scores[rows]) for member, weight, own in parts)

    spec = AverageSpec("average", "center", "none", tuple((m.spec, w, own) for m, w, own in parts))
    return judge.trial(spec, filled(members[0].kept_scores.shape, float, block), keep_scores=True)


def _weights(members: list[Trial], judge: Judge) -> np.ndarray:
    """With z_m the logits of member m of M, and n groups of held-out rows, the a >= 0 that minimise

    log_loss(sum_m a_m z_m)  +  (10 / n) |a - 1/M|²

    Few rows therefore leave the weights near equal.
    """
    known = np.flatnonzero((judge.truth.reshape(len(judge.truth), -1) >= 0).any(axis=1))
    equal = np.full(len(members), 1 / len(members))
    known = known[fixed_sample(len(known), _SAMPLE_SCORES // members[0].kept_scores.shape[1])]
    if not len(known):
        return equal
    logits = np.stack(
        [member.target.calibration.logits(member.kept_scores[known]) for member in members]
    )
    strength = _PRIOR_ROWS / len(np.unique(judge.groups[known]))

    def objective(a: np.ndarray) -> tuple[float, np.ndarray]:
        loss, errors = judge.target.log_loss(np.tensordot(a, logits, 1), judge.truth[known])
        gradient = np.tensordot(logits, errors, 2) + 2 * strength * (a - equal)
        return loss + strength * np.square(a - equal).sum(), gradient

    with serial_blas():
        best = minimize(
            objective, equal, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(equal)
        )
    return best.x if best.x.any() else equal
