"""Candidates, how they did on held-out rows, and the choice among them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import structs

from firstsight.model.on_features.heads import Head
from firstsight.record import Candidate
from firstsight.selection.splits.folds import Fold
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings.groups import Search
from firstsight.targets.answers import Answers
from firstsight.targets.calibration import Calibration
from firstsight.targets.target import Target
from firstsight.utils.scratch import stacked
from firstsight.utils.statistics import standard_error

_FEW_GROUPS = 500
_MOST_SCORES_KEPT = 1 << 18  # for each of the many trials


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

    def offsets(self, target: Target) -> np.ndarray | None:
        """What takes the class weights out of its scores again, if they enter its fit."""
        return None

    @abstractmethod
    def fit(self, fold: TransformedFold) -> tuple[Head, dict[str, Any]]:
        """The classifier, and what run.json says of its fit."""

    def for_share(self, share: float) -> Self:
        """What stands for this candidate when there is only that share of the rows."""
        return self

    def record(self) -> Candidate:
        return Candidate(
            **{n: v for n, v in vars(self).items() if n in Candidate.__struct_fields__}
        )


@dataclass(frozen=True)
class Family(Spec):
    """A candidate that also stands for those that differ from it only in k, vote or reg."""

    # An average's member tries few settings, as the other members make up for the rest.
    is_member: bool = field(default=False, kw_only=True)

    @classmethod
    @abstractmethod
    def sweep(
        cls, families: list[Self], folds: list[TransformedFold], judge: "Judge", settings: Search
    ) -> Iterator[list["Trial"]]:
        """The trials of each family's members."""


@dataclass(frozen=True)
class Untuned(Family):
    """A linear member of an average that has no setting at all."""

    keeps_rows: ClassVar = False

    @classmethod
    def sweep(
        cls, families: list[Self], folds: list[TransformedFold], judge: "Judge", settings: Search
    ) -> Iterator[list["Trial"]]:
        for family in families:
            scores = stacked([family.fit(fold)[0].scores(fold.held_out) for fold in folds])
            yield [judge.trial(family, scores, keep_scores=True)]


@dataclass(frozen=True)
class Figures:
    """How some scores did on the held-out rows of all folds."""

    accuracy: float  # the mean of the merits, weighted by class
    standard_error: float
    fold_accuracies: list[float]
    log_loss: float
    calibration: Calibration
    target: Target  # with its decision fitted to those rows
    merits: np.ndarray

    def added_to(self, candidate: Candidate) -> Candidate:
        names = "accuracy", "standard_error", "fold_accuracies", "log_loss"
        return structs.replace(candidate, **{name: getattr(self, name) for name in names})


@dataclass(frozen=True)
class Judgement(Figures):
    answers: Answers


@dataclass(frozen=True)
class Trial(Figures):
    spec: Spec
    scores: np.ndarray | None  # they are kept if they are few, or an average needs them

    @property
    def kept_scores(self) -> np.ndarray:
        assert self.scores is not None
        return self.scores

    def record(self, **more: Any) -> Candidate:
        return structs.replace(self.added_to(self.spec.record()), **more)


class Judge:
    """Scores candidates on the held-out rows of all folds."""

    def __init__(self, task: Task, folds: Sequence[Fold]) -> None:
        self.rows = np.concatenate([fold.held_out for fold in folds])
        self.truth, self.target = task.truth[self.rows], task.target
        self.weights = task.target.row_weights(self.truth)
        self.groups = task.groups[self.rows]
        self._fold_ends = np.cumsum([len(fold.held_out) for fold in folds])[:-1]

    def judge(self, scores: np.ndarray, offsets: np.ndarray | None = None) -> Judgement:
        """`scores` has a row for each of `rows`."""
        calibration, loss = self.target.objective.calibrate(scores, self.truth, offsets)
        answers = self.target.answer(self.rows, calibration(scores), self.truth, self.groups)
        target = self.target.fit_decision(answers)
        answers = target.decide_again(answers)
        merits = target.merits(answers)
        folds = zip(*(np.split(a, self._fold_ends) for a in (merits, self.weights)), strict=True)
        return Judgement(
            float(np.average(merits, weights=self.weights)),
            standard_error(merits.astype(float), self.groups, self.weights),
            [float(np.average(own, weights=weights)) for own, weights in folds],
            loss,
            calibration,
            target,
            merits,
            answers,
        )

    def trial(self, spec: Spec, scores: np.ndarray, keep_scores: bool = False) -> Trial:
        figures = dict(vars(self.judge(scores, spec.offsets(self.target))))
        del figures["answers"]  # which are too large to keep for every trial
        is_kept = keep_scores or scores.size <= _MOST_SCORES_KEPT
        return Trial(**figures, spec=spec, scores=scores if is_kept else None)

    def winner(self, trials: Sequence[Trial]) -> Trial:
        """The best accuracy wins, unless others are within one standard error of it.

        The error is that of the paired difference, over groups. Among those that tie, an average
        comes first, then a linear model, as k-NN must carry its rows, then the lowest log loss.
        With few groups the best of many is mostly luck, so an average ties within two errors.
        """
        is_noisy = len(np.unique(self.groups)) < _FEW_GROUPS
        leader = max(trials, key=lambda trial: (trial.accuracy, -trial.log_loss))

        def ties(trial: Trial) -> bool:
            lead = leader.merits.astype(float) - trial.merits
            error = standard_error(lead, self.groups, self.weights)
            error *= 2 if is_noisy and trial.spec.is_preferred else 1
            return leader.accuracy - trial.accuracy <= error + 1e-12

        return min(
            filter(ties, trials),
            key=lambda t: (not t.spec.is_preferred, t.spec.keeps_rows, t.log_loss),
        )
