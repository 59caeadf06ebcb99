"""From features and labels to a tuned, calibrated classifier. It knows nothing of files."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from firstsight.evaluation.scored_rows import ScoredRows
from firstsight.features.extractor import Extractor
from firstsight.findings import warn
from firstsight.model.calibration import Calibration, calibrate
from firstsight.model.heads import Head
from firstsight.selection import plan
from firstsight.selection.recall_targets import RecallTarget, meet_targets
from firstsight.selection.search import list_families, search
from firstsight.selection.splits import Fold, cross_folds, map_folds
from firstsight.selection.task import Task, TransformedFold
from firstsight.selection.trials import Judge, Spec, Trial
from firstsight.settings import Settings
from firstsight.transforms.affine import Affine
from firstsight.utils.progress import tracked, watching
from firstsight.utils.scratch import filled, stacked


@dataclass(frozen=True)
class Fit:
    task: Task
    train_rows: np.ndarray  # one of each set of copies
    spec: Spec
    transform: Affine
    head: Head
    figures: dict[str, Any]  # of the head's own fit
    calibration: Calibration
    # How the spec was chosen. They are empty if no image could be held out.
    folds: list[Fold] = field(default_factory=list)
    method: str = ""
    trials: list[Trial] = field(default_factory=list)
    dropped: list[tuple[Trial, int]] = field(default_factory=list)
    compared: list[tuple[Extractor, Trial]] = field(default_factory=list)  # each one's winner
    validated: ScoredRows | None = None  # on the folds
    recall_targets: list[RecallTarget] = field(default_factory=list)

    @classmethod
    def of(cls, task: Task, rows: np.ndarray, spec: Spec, calibration: Calibration) -> "Fit":
        fold = TransformedFold.fit(task, Fold(rows, rows[:0]), *spec.space)
        return cls(task, fold.train_rows, spec, fold.transform, *spec.fit(fold), calibration)

    @property
    def winner(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.spec == self.spec), None)

    def refit(self, rows: np.ndarray, task: Task | None = None) -> "Fit":
        """The same choice on other rows, or on other labels of the same classes, with no search."""
        return Fit.of(task or self.task, rows, self.spec, self.calibration)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.head.scores(self.transform(self.task.X, rows))

    def answers(self, rows: np.ndarray) -> ScoredRows:
        return ScoredRows.from_scores(
            rows, self.scores(rows), self.task.labels[rows], self.calibration
        )

    def cross_answers(self, folds: list[Fold], activity: str) -> list[ScoredRows]:
        answers = map_folds(lambda fold: self.refit(fold.train).answers(fold.held_out), folds)
        return list(tracked(answers, activity, len(folds)))

    def check(self) -> None:
        for target in self.recall_targets:
            target.check()
        if not self.trials:
            message = "No class has two unrelated images, so nothing could be validated."
            warn("untuned", f"{message} The settings are defaults, and are not calibrated.")
        if not self.figures.get("converged", True):
            message = "The final fit stopped at an objective of {objective:.4g}, which may be "
            message += "{gap:.2g} above the optimum."
            advice = "A larger --reg, or --scale standard, makes the problem easier."
            warn("not-converged", message.format(**self.figures), advice)


def tune(tasks: list[Task], train: np.ndarray, val: np.ndarray, settings: Settings) -> Fit:
    """Validates the candidates, chooses one, and fits it on all of `train`.

    The tasks differ only in their features, which are compared on the same folds.
    """
    task = tasks[0]
    folds, method = plan.validation_folds(train, val, task.labels, task.groups, settings)
    if not folds:
        calibration = calibrate(np.empty((0, len(task.classes))), val, task.class_weights)[0]
        fit = Fit.of(task, train, list_families(task, settings)[-1], calibration)
        return _with_recall_targets(fit, train, settings)
    judge, searches = Judge(task, folds), [search(task, folds, settings) for task in tasks]
    winners = [judge.winner(trials) for trials, _ in searches]
    place = max(range(len(tasks)), key=lambda n: (winners[n].accuracy, -winners[n].log_loss))
    chosen = tracked([winners[place]], "Refitting the winner", 1)
    (fit,) = [Fit.of(tasks[place], train, winner.spec, winner.calibration) for winner in chosen]
    compared = [(task.extractor, winner) for task, winner in zip(tasks, winners, strict=True)]
    trials, dropped = searches[place]
    fit = replace(fit, folds=folds, method=method, validated=winners[place].answers)
    fit = replace(fit, trials=trials, dropped=dropped, compared=compared)
    return _with_recall_targets(fit, train, settings)


def _with_recall_targets(fit: Fit, train: np.ndarray, settings: Settings) -> Fit:
    """A given validation set may hold few of a rare class, so the training rows are folded too."""
    if not settings.min_recall:
        return fit
    task, folds = fit.task, fit.folds
    if len(folds) == 1 and len(train) <= plan.LARGE:
        folds = folds + cross_folds(train, task.labels, task.groups, plan.FOLDS, task.seed)
    parts = map_folds(lambda fold: fit.refit(fold.train).scores(fold.held_out), folds)
    none = np.empty((0, len(task.classes)))
    scores = stacked([none, *tracked(parts, "Setting thresholds", len(folds))])
    rows = np.concatenate([train[:0], *(fold.held_out for fold in folds)])
    labels, groups = task.labels[rows], task.groups[rows]
    calibration, targets = meet_targets(
        fit.calibration, scores, labels, groups, task.classes, settings.min_recall
    )
    fit = replace(fit, calibration=calibration, recall_targets=targets)
    if not fit.validated:
        return fit
    own = slice(len(fit.validated.rows))
    return replace(
        fit, validated=ScoredRows.from_scores(rows[own], scores[own], labels[own], calibration)
    )


def nested_answers(
    tasks: list[Task], train: np.ndarray, val: np.ndarray, settings: Settings
) -> ScoredRows | None:
    """Each row's answer from a whole selection and refit that never saw it."""
    task = tasks[0]
    folds = cross_folds(train, task.labels, task.groups, settings.folds or plan.FOLDS, task.seed)
    answers = []
    for fold in tracked(folds, "Nested cross-validation", len(folds)):
        with watching(None):
            answers.append(tune(tasks, fold.train, val, settings).answers(fold.held_out))
    return ScoredRows.joined(answers) if answers else None


def label_check_answers(fit: Fit, rows: np.ndarray) -> list[ScoredRows]:
    """A given validation set says nothing of the training labels, so the winner is folded too."""
    task = fit.task
    folds = (
        cross_folds(rows, task.labels, task.groups, 3, task.seed) if len(rows) <= plan.LARGE else []
    )
    plain = replace(fit, calibration=fit.winner.calibration) if fit.winner else fit  # no targets
    return plain.cross_answers(folds, "Checking labels")


def out_of_fold_probabilities(fit: Fit, train: np.ndarray) -> np.ndarray:
    """For every row, from a fit that never saw it. A row that no fold can hold out gets 1/K."""
    task, count = fit.task, len(fit.task.classes)
    probabilities = filled((len(task.X), count), float, lambda _: 1 / count)
    if len(others := np.setdiff1d(np.arange(len(task.X)), train)):
        probabilities[others] = fit.calibration(fit.scores(others))
    folds = (
        fit.folds
        if len(fit.folds) > 1
        else cross_folds(train, task.labels, task.groups, plan.FOLDS, task.seed)
    )
    for fold in folds:
        probabilities[fold.held_out] = fit.calibration(fit.refit(fold.train).scores(fold.held_out))
    return probabilities
