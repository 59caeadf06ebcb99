"""Ridge regression as a candidate. One Gram matrix for each fold serves every penalty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.linear.ridge import Ridge
from firstsight.model.on_features.heads import LinearHead
from firstsight.selection.candidates.trials import Family, Judge, Trial
from firstsight.selection.splits.folds import map_folds
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings.groups import Search
from firstsight.utils.scratch import stacked

# Each is the penalty's n * reg, as a share of a row's mean squared length.
_SHARES = (30, 3, 1, 0.3, 0.1, 0.01, 0.001)


@dataclass(frozen=True)
class RidgeSpec(Family):
    keeps_rows: ClassVar = False

    reg: float | None  # None for a value that suits the data's scale

    @classmethod
    def families(cls, classifier: str, reduce: str, task: Task, settings: Search) -> list[Family]:
        reg = settings.reg[0] if settings.reg else None
        return [cls(classifier, scale, reduce, reg) for scale in settings.scale or ["standard"]]

    @classmethod
    def sweep(
        cls, families: list[Self], folds: list[TransformedFold], judge: Judge, settings: Search
    ) -> Iterator[list[Trial]]:
        regs = settings.reg or [float(f"{share * _unit(folds[0]):.2g}") for share in _SHARES]
        by_fold = list(map_folds(partial(_held_out_scores, regs), folds))
        for family in families:
            yield [
                judge.trial(replace(family, reg=reg), stacked(scores), family.is_member)
                for reg, *scores in zip(regs, *by_fold, strict=True)
            ]

    def fit(self, fold: TransformedFold) -> tuple[LinearHead, dict[str, Any]]:
        reg = 0.3 * _unit(fold) if self.reg is None else self.reg
        return _heads(fold, [reg])[0], {}

    def for_share(self, share: float) -> Self:
        return replace(self, reg=self.reg and self.reg / share)


def _unit(fold: TransformedFold) -> float:
    rows = fold.train_rows
    sample = fold.transform(fold.task.X, rows[:: max(1, len(rows) // 200)])
    return float(sample.var(axis=0, dtype=float).sum() / len(rows)) or 1.0


def _heads(fold: TransformedFold, regs: Sequence[float]) -> list[LinearHead]:
    objective = fold.task.target.objective
    rows_of = partial(fold.transform, fold.task.X)
    ridge = Ridge.of(rows_of, fold.train_rows, objective.ridge_targets(fold.truth))
    return [LinearHead("ridge", *objective.from_ridge(*found)) for found in ridge.solve(regs)]


def _held_out_scores(regs: Sequence[float], fold: TransformedFold) -> list[np.ndarray]:
    heads, held_out = _heads(fold, regs), fold.transform(fold.task.X, fold.held_out_rows)
    return [head.scores(held_out) for head in heads]
