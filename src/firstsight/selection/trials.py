"""Candidates, how they did on held-out rows, and the choice among them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.evaluation.answers import Answers
from firstsight.evaluation.metrics import standard_error
from firstsight.model.calibration import Calibration, calibrate
from firstsight.model.heads import Head
from firstsight.selection.splits import Fold
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings import Settings


@dataclass(frozen=True)
class Spec(ABC):
    """A candidate. One whose k, vote or reg is still open stands for a family of them."""

    keeps_rows: ClassVar[bool]  # whether its model must carry the training rows

    classifier: str
    scale: str
    reduce: str

    @classmethod
    @abstractmethod
    def sweep(
        cls, families: list[Self], folds: list[TransformedFold], judge: "Judge", settings: Settings
    ) -> Iterator[list["Trial"]]:
        """The trials of each family's members."""

    @abstractmethod
    def fit(self, fold: TransformedFold) -> tuple[Head, dict[str, Any]]:
        """The classifier, and what run.json says of its fit."""


@dataclass(frozen=True)
class Trial:
    spec: Spec
    accuracy: float  # weighted by class, over all held-out rows
    standard_error: float
    fold_accuracies: list[float]
    log_loss: float
    calibration: Calibration
    answers: Answers


class Judge:
    """Scores candidates on the held-out rows of all folds."""

    def __init__(self, task: Task, folds: Sequence[Fold]) -> None:
        self.rows = np.concatenate([fold.held_out for fold in folds])
        self._labels, self._class_weights = task.labels[self.rows], task.class_weights
        self._weights, self._groups = task.weights(self.rows), task.groups[self.rows]
        self._fold_ends = np.cumsum([len(fold.held_out) for fold in folds])[:-1]

    def trial(self, spec: Spec, scores: np.ndarray) -> Trial:
        """`scores` has a row for each of `rows`."""
        calibration, log_loss = calibrate(scores, self._labels, self._class_weights)
        answers = Answers.from_scores(self.rows, scores, self._labels, calibration)
        by_fold = (np.split(column, self._fold_ends) for column in (answers.right, self._weights))
        return Trial(
            spec,
            float(np.average(answers.right, weights=self._weights)),
            standard_error(answers.right.astype(float), self._groups, self._weights),
            [float(np.average(right, weights=w)) for right, w in zip(*by_fold, strict=True)],
            log_loss,
            calibration,
            answers,
        )

    def winner(self, trials: Sequence[Trial]) -> Trial:
        """The best accuracy wins, unless others are within one standard error of it.

        The error is that of the paired difference, over groups. Among those that tie, a linear
        model beats k-NN, which must carry its rows, and then the lowest calibrated log loss wins.
        """
        leader = max(trials, key=lambda trial: (trial.accuracy, -trial.log_loss))

        def ties(trial: Trial) -> bool:
            lead = leader.answers.right.astype(float) - trial.answers.right
            error = standard_error(lead, self._groups, self._weights)
            return leader.accuracy - trial.accuracy <= error + 1e-12

        return min(filter(ties, trials), key=lambda trial: (trial.spec.keeps_rows, trial.log_loss))
