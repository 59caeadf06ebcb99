"""Candidates, how they did on held-out rows, and the choice among them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.model.heads import Head
from firstsight.selection.splits import Fold
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings import Settings
from firstsight.targets.scored_rows import ScoredRows
from firstsight.targets.target import Target
from firstsight.utils.scratch import stacked
from firstsight.utils.statistics import standard_error

_FEW_GROUPS = 500
_MOST_PROBABILITIES_KEPT = 1 << 18  # for each of the many trials


@dataclass(frozen=True)
class Spec(ABC):
    """A candidate, which knows how to fit itself."""

    keeps_rows: ClassVar[bool]  # whether its model must carry the training rows
    is_preferred: ClassVar[bool] = False  # whether it wins a tie

    classifier: str
    scale: str
    reduce: str
    pools: str = field(default="all", kw_only=True)  # names the columns that it sees

    @property
    def space(self) -> tuple[str, str, str]:
        return self.pools, self.scale, self.reduce

    @property
    def fits_weights(self) -> bool:
        """Whether class weights enter its fit. Otherwise they move only the decision."""
        return False

    @abstractmethod
    def fit(self, fold: TransformedFold) -> tuple[Head, dict[str, Any]]:
        """The classifier, and what run.json says of its fit."""

    def for_share(self, share: float) -> Self:
        """What stands for this candidate when there is only that share of the rows."""
        return self

    def record(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Family(Spec):
    """A candidate that also stands for those that differ from it only in k, vote or reg."""

    # An average's member tries few settings, as the other members make up for the rest.
    is_member: bool = field(default=False, kw_only=True)

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in super().record().items() if name != "is_member"}

    @classmethod
    @abstractmethod
    def sweep(
        cls, families: list[Self], folds: list[TransformedFold], judge: "Judge", settings: Settings
    ) -> Iterator[list["Trial"]]:
        """The trials of each family's members."""


@dataclass(frozen=True)
class Untuned(Family):
    """A linear member of an average that has no setting at all."""

    keeps_rows: ClassVar = False

    @classmethod
    def sweep(
        cls, families: list[Self], folds: list[TransformedFold], judge: "Judge", settings: Settings
    ) -> Iterator[list["Trial"]]:
        for family in families:
            scores = stacked([family.fit(fold)[0].scores(fold.held_out) for fold in folds])
            yield [judge.trial(family, scores, keep_scores=True)]


@dataclass(frozen=True)
class Trial:
    spec: Spec
    accuracy: float  # weighted by class, over all held-out rows
    standard_error: float
    fold_accuracies: list[float]
    log_loss: float
    target: Target  # calibrated on the held-out rows
    answers: ScoredRows
    scores: np.ndarray | None = None  # they are large, and only an average needs them

    @property
    def kept_scores(self) -> np.ndarray:
        assert self.scores is not None
        return self.scores


class Judge:
    """Scores candidates on the held-out rows of all folds."""

    def __init__(self, task: Task, folds: Sequence[Fold]) -> None:
        self.rows = np.concatenate([fold.held_out for fold in folds])
        self.truth, self.target = task.truth[self.rows], task.target
        self.weights = task.target.row_weights(self.truth)
        self.groups = task.groups[self.rows]
        self._fold_ends = np.cumsum([len(fold.held_out) for fold in folds])[:-1]

    def trial(self, spec: Spec, scores: np.ndarray, keep_scores: bool = False) -> Trial:
        """`scores` has a row for each of `rows`."""
        target = self.target.after_weighted_fit() if spec.fits_weights else self.target
        target, log_loss = target.calibrated(scores, self.truth)
        answers = target.scored(self.rows, scores, self.truth)
        answers = answers if scores.size <= _MOST_PROBABILITIES_KEPT else answers.brief()
        by_fold = (np.split(column, self._fold_ends) for column in (answers.right, self.weights))
        return Trial(
            spec,
            float(np.average(answers.right, weights=self.weights)),
            standard_error(answers.right.astype(float), self.groups, self.weights),
            [float(np.average(right, weights=w)) for right, w in zip(*by_fold, strict=True)],
            log_loss,
            target,
            answers,
            scores if keep_scores or scores.size <= _MOST_PROBABILITIES_KEPT else None,
        )

    def winner(self, trials: Sequence[Trial]) -> Trial:
        """The best accuracy wins, unless others are within one standard error of it.

        The error is that of the paired difference, over groups. Among those that tie, an average
        comes first, then a linear model, as k-NN must carry its rows, then the lowest log loss.
        With few groups the best of many is mostly luck, so an average ties within two errors.
        """
        is_noisy = len(np.unique(self.groups)) < _FEW_GROUPS
        leader = max(trials, key=lambda trial: (trial.accuracy, -trial.log_loss))

        def ties(trial: Trial) -> bool:
            lead = leader.answers.right.astype(float) - trial.answers.right
            error = standard_error(lead, self.groups, self.weights)
            error *= 2 if is_noisy and trial.spec.is_preferred else 1
            return leader.accuracy - trial.accuracy <= error + 1e-12

        return min(
            filter(ties, trials),
            key=lambda t: (not t.spec.is_preferred, t.spec.keeps_rows, t.log_loss),
        )
