"""Classifiers on several views of the features, and their average.

No view is best on all data. Each member is validated on the same folds, and the held-out rows then
weigh the members' calibrated scores. The linear members add up to one linear model.
"""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import structs
from scipy.optimize import minimize

from firstsight.model.on_features.heads import AverageHead, LinearHead, NeighborHead, Voter
from firstsight.record import Candidate
from firstsight.selection.candidates.class_names import ClassNameSpec
from firstsight.selection.candidates.linear import LinearSpec
from firstsight.selection.candidates.neighbors import NeighborSpec
from firstsight.selection.candidates.ridge import RidgeSpec
from firstsight.selection.candidates.trials import Family, Judge, Spec, Trial, Untuned
from firstsight.selection.splits.folds import Fold
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings.groups import CLASSIFIERS, Search
from firstsight.targets.calibration import Calibration
from firstsight.transforms.whitening import whitened_width
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import serial_blas
from firstsight.utils.scratch import filled

_CENTRED_WIDTH = 256
_VOTING_NEIGHBORS = 20
_MOST_VALUES_CARRIED = 7_000_000  # by each k-NN in an average: 50,000 rows, with few classes
_PRIOR_ROWS = 10  # how many held-out rows the belief in equal weights is worth
_LEAST_WEIGHT = 0.03
_SAMPLE_SCORES = 1 << 19


@dataclass(frozen=True)
class NearestMeanSpec(Untuned):
    """After whitening, the nearest class mean is linear discriminant analysis."""

    def fit(self, fold: TransformedFold) -> tuple[LinearHead, dict[str, Any]]:
        objective = fold.task.target.objective
        return LinearHead("softmax", *objective.discriminants(fold.train, fold.truth)), {}


@dataclass(frozen=True)
class AverageSpec(Spec):
    """scores = the sum, over the members, of weight * the member's logits"""

    keeps_rows: ClassVar = False
    is_preferred: ClassVar = True

    members: tuple[tuple[Spec, float, Calibration], ...]  # each with its weight

    @classmethod
    def of(cls, members: list[tuple[Spec, float, Calibration]]) -> Self:
        return cls("average", "center", "none", tuple(members))

    def weights_of_parts(self, task: Task) -> dict[str, float]:
        """By the name of each part of the features, what its members weigh together."""
        name_of = {view.pools: task.extractor.parts[view.part].sized_name for view in task.views}
        weights = dict.fromkeys(name_of.values(), 0.0)
        for member, weight, _ in self.members:
            weights[name_of[member.pools]] += weight
        return weights

    def fit(self, fold: TransformedFold) -> tuple[AverageHead, dict[str, Any]]:
        """Every transform begins by taking off the same mean, which `fold` does for the average."""
        task, rows = fold.task, Fold(fold.train_rows, fold.train_rows[:0])
        count, width = task.target.objective.width, task.X.shape[1]
        coef, intercept, voters = np.zeros((count, width)), np.zeros(count), []
        figures: dict[str, Any] = {}
        for space, members in groupby(self.members, lambda member: member[0].space):
            seen = TransformedFold.fit(task, rows, *space)
            columns = task.columns(space[0])
            for spec, weight, calibration in members:
                head, of_member = spec.fit(seen)
                factors = np.full(count, weight * calibration.slopes)
                intercept += weight * calibration.offsets
                if isinstance(head, LinearHead):
                    coef[:, columns] += factors[:, None] * seen.transform.pulled_back(head.coef)
                    intercept += factors * head.intercept
                else:
                    assert isinstance(head, NeighborHead) and seen.transform.matrix is not None
                    voters.append(Voter(columns.start or 0, seen.transform.matrix, head, factors))
                if of_member and figures.get("converged", True):  # a failure to converge stays
                    figures = of_member
        return AverageHead(self.classifier, coef, intercept, tuple(voters)), figures

    def for_share(self, share: float) -> Self:
        members = ((spec.for_share(share), *factors) for spec, *factors in self.members)
        return replace(self, members=tuple(members))  # type: ignore[arg-type]

    def record(self) -> Candidate:
        members = [structs.replace(spec.record(), weight=w) for spec, w, _ in self.members]
        return structs.replace(super().record(), members=members)


def member_families(task: Task, settings: Search) -> list[Family]:
    """None where flags name a classifier, or fix the transform or the penalty."""
    fixed = settings.scale, settings.reg, settings.reduce != ("none",), any(settings.l1_ratio)
    objective, views = task.target.objective, task.views
    if any(fixed) or not set(CLASSIFIERS) <= set(settings.classifier):
        return []
    if len(views) < 2:  # pixels, HOG or vectors
        if not objective.has_order:
            return []
        views = [views[0]._replace(scale=scale) for scale in ("whiten", "center", "standard")]
    can_vote = _has_room_for_rows(task) and not (settings.k or settings.metric or settings.vote)
    members: list[Family] = []
    for view in views:
        own: Any = {"pools": view.pools, "is_member": True}
        if objective.has_order:
            scale = "center" if view.scale == "whiten" else view.scale
            members.append(RidgeSpec("ridge", scale, "none", None, **own))
        if objective.solver_losses and not view.is_for_ridge:
            is_wide = view.scale == "center" and view.stop - view.start > 2 * _CENTRED_WIDTH
            reduce = f"pca:{_CENTRED_WIDTH}" if is_wide else "none"
            members.append(LinearSpec("softmax", view.scale, reduce, None, 0.0, **own))
        if view.scale == "whiten" and objective.solver_losses:
            members.append(NearestMeanSpec("nearest mean", "whiten", "none", pools=view.pools))
        if view.scale == "whiten" and can_vote:
            how = _VOTING_NEIGHBORS, "cosine", "dino", "exact"
            members.append(NeighborSpec("knn", "whiten", "none", *how, **own))
    return list(dict.fromkeys(members)) + [
        ClassNameSpec("class names", "center", "none", pools=pools) for pools in task.name_vectors
    ]


def _has_room_for_rows(task: Task) -> bool:
    """For the k-NN of each backbone. An export holds a byte a value, or else four."""
    width = task.X.shape[1]
    whitened = whitened_width(width, task.target.objective.width)
    if len(task.X) * whitened > _MOST_VALUES_CARRIED:
        return False
    values = (len(task.X) * len(task.extractor.parts) + width) * (whitened + 16)
    needed = values * (1 if task.extractor.is_rounded else 4) + task.truth.values.nbytes
    return task.spare_bytes is None or needed <= task.spare_bytes


def average(members: list[Trial], judge: Judge) -> Trial:
    weights = _weights(members, judge)
    least = _LEAST_WEIGHT * weights.sum()
    heaviest_linear = np.where([member.spec.keeps_rows for member in members], -1, weights).argmax()
    weights[heaviest_linear] = max(weights[heaviest_linear], least)  # heat maps need one
    kept = [(m, w) for m, w in zip(members, weights, strict=True) if w >= least]
    total = sum(weight for _, weight in kept)
    parts = [(m, float(weight / total), m.calibration) for m, weight in kept]

    def block(rows: slice) -> object:
        return sum(weight * own(member.kept_scores[rows]) for member, weight, own in parts)

    spec = AverageSpec.of([(member.spec, weight, own) for member, weight, own in parts])
    return judge.trial(spec, filled(members[0].kept_scores.shape, float, block), keep_scores=True)


def _weights(members: list[Trial], judge: Judge) -> np.ndarray:
    """With z_m the logits of member m of M, and n groups of held-out rows, the a >= 0 that minimise

    log_loss(sum_m a_m z_m)  +  (10 / n) |a - 1/M|²

    Few rows therefore leave the weights near equal.
    """
    known = judge.truth.labelled_rows
    equal = np.full(len(members), 1 / len(members))
    known = known[fixed_sample(len(known), _SAMPLE_SCORES // members[0].kept_scores.shape[1])]
    if not len(known):
        return equal
    logits = np.stack([member.calibration(member.kept_scores[known]) for member in members])
    truth = judge.truth[known]
    strength = _PRIOR_ROWS / len(np.unique(judge.groups[known]))

    def objective(a: np.ndarray) -> tuple[float, np.ndarray]:
        loss, errors = judge.target.objective.loss(np.tensordot(a, logits, 1), truth)
        gradient = np.tensordot(logits, errors, 2) + 2 * strength * (a - equal)
        return loss + strength * np.square(a - equal).sum(), gradient

    with serial_blas():
        best = minimize(
            objective, equal, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(equal)
        )
    return best.x if best.x.any() else equal
