"""Linear models on several views of the features, and their average, which is one linear model.

No view is best on all data. Each member is validated on the same folds, and the held-out rows then
weigh the members' calibrated scores.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from firstsight.model.heads import LinearHead
from firstsight.selection.linear_spec import LinearSpec
from firstsight.selection.splits import Fold
from firstsight.selection.task import Task, TransformedFold
from firstsight.selection.trials import Family, Judge, Spec, Trial
from firstsight.settings import Settings
from firstsight.transforms.whitening import class_means
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.parallel import serial_blas
from firstsight.utils.scratch import filled, stacked

_CENTRED_WIDTH = 256  # as wide as whitening leaves the features
_PRIOR_ROWS = 10  # how many held-out rows the belief in equal weights is worth
_LEAST_WEIGHT = 0.03
_SAMPLE_SCORES = 1 << 19


@dataclass(frozen=True)
class NearestMeanSpec(Family):
    """score_c = -|x - mean_c|² / 2. After whitening, that is linear discriminant analysis."""

    keeps_rows: ClassVar = False

    @classmethod
    def sweep(
        cls, families: list[Self], folds: list[TransformedFold], judge: Judge, settings: Settings
    ) -> Iterator[list[Trial]]:
        for family in families:
            scores = stacked([family.fit(fold)[0].scores(fold.held_out) for fold in folds])
            yield [judge.trial(family, scores, keep_scores=True)]

    def fit(self, fold: TransformedFold) -> tuple[LinearHead, dict[str, Any]]:
        means = class_means(
            fold.train, fold.task.truth[fold.train_rows], len(fold.task.target.classes)
        )
        return LinearHead("softmax", means, -np.square(means).sum(axis=1) / 2), {}


@dataclass(frozen=True)
class AverageSpec(Spec):
    """scores = the sum, over the members, of weight * inverse temperature * the member's scores"""

    keeps_rows: ClassVar = False
    is_preferred: ClassVar = True

    members: tuple[tuple[Spec, float, float], ...]  # each with its weight and inverse temperature

    def fit(self, fold: TransformedFold) -> tuple[LinearHead, dict[str, Any]]:
        """Every transform begins by taking off the same mean, which `fold` does for the average."""
        task, rows = fold.task, Fold(fold.train_rows, fold.train_rows[:0])
        count = len(task.target.classes)
        coef, intercept = np.zeros((count, task.X.shape[1])), np.zeros(count)
        figures: dict[str, Any] = {}
        for space, members in groupby(self.members, lambda member: member[0].space):
            seen = TransformedFold.fit(task, rows, *space)
            for spec, weight, inverse_temperature in members:
                head, of_member = spec.fit(seen)
                assert isinstance(head, LinearHead)
                factor = weight * inverse_temperature
                coef[:, task.columns(spec.pools)] += factor * seen.transform.pulled_back(head.coef)
                intercept += factor * head.intercept
                figures = of_member if of_member and figures.get("converged", True) else figures
        return LinearHead("softmax", coef, intercept), figures

    def for_share(self, share: float) -> Self:
        members = ((spec.for_share(share), *factors) for spec, *factors in self.members)
        return replace(self, members=tuple(members))  # type: ignore[arg-type]

    def record(self) -> dict[str, Any]:
        members = [spec.record() | {"weight": weight} for spec, weight, _ in self.members]
        common = {"classifier": self.classifier, "scale": self.scale, "reduce": self.reduce}
        return common | {"pools": self.pools, "reg": None, "l1_ratio": 0.0, "members": members}


def member_families(task: Task, settings: Settings) -> list[Family]:
    """None where flags fix the transform or the classifier's own settings."""
    fixed = settings.scale, settings.reg, settings.reduce != ("none",), any(settings.l1_ratio)
    if len(task.views) < 2 or any(fixed) or "softmax" not in settings.classifier:
        return []
    members: list[Family] = []
    for view in task.views:
        is_wide = view.scale == "center" and view.stop - view.start > 2 * _CENTRED_WIDTH
        reduce = f"pca:{_CENTRED_WIDTH}" if is_wide else "none"
        members.append(LinearSpec("softmax", view.scale, reduce, None, 0.0, pools=view.pools))
        if view.scale == "whiten":
            members.append(NearestMeanSpec("nearest mean", view.scale, reduce, pools=view.pools))
    return members


def average(members: list[Trial], judge: Judge) -> Trial:
    weights = _weights(members, judge)
    kept = [
        (m, w) for m, w in zip(members, weights, strict=True) if w >= _LEAST_WEIGHT * weights.sum()
    ]
    total = sum(weight for _, weight in kept)
    parts = [
        (m, float(weight / total), m.target.calibration.inverse_temperature) for m, weight in kept
    ]

    def block(rows: slice) -> object:
        return sum(weight * beta * member.kept_scores[rows] for member, weight, beta in parts)

    spec = AverageSpec(
        "softmax", "center", "none", tuple((m.spec, w, beta) for m, w, beta in parts)
    )
    return judge.trial(spec, filled(members[0].kept_scores.shape, float, block))


def _weights(members: list[Trial], judge: Judge) -> np.ndarray:
    """With z_m the logits of member m of M, and n groups of held-out rows, the a >= 0 that minimise

    log_loss(sum_m a_m z_m)  +  (10 / n) |a - 1/M|²

    Few rows therefore leave the weights near equal.
    """
    known, equal = np.flatnonzero(judge.truth >= 0), np.full(len(members), 1 / len(members))
    known = known[fixed_sample(len(known), _SAMPLE_SCORES // members[0].kept_scores.shape[1])]
    if not len(known):
        return equal
    logits = np.stack(
        [member.target.calibration.logits(member.kept_scores[known]) for member in members]
    )
    truth = np.arange(len(known)), judge.truth[known]
    strength = _PRIOR_ROWS / len(np.unique(judge.groups[known]))

    def objective(a: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(np.tensordot(a, logits, 1), axis=1)
        errors = np.exp(log_p)
        errors[truth] -= 1
        gradient = np.tensordot(logits, errors, 2) / len(known) + 2 * strength * (a - equal)
        return strength * np.square(a - equal).sum() - log_p[truth].mean(), gradient

    with serial_blas():
        best = minimize(
            objective, equal, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(equal)
        )
    return best.x if best.x.any() else equal
