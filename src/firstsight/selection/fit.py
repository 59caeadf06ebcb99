"""From features and labels to a tuned, calibrated classifier. It knows nothing of files."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from firstsight.features.extractor import Extractor
from firstsight.findings import warn
from firstsight.model.heads import Head
from firstsight.selection import plan
from firstsight.selection.decisions import HeldOut
from firstsight.selection.recall_targets import RecallTarget, meet_targets
from firstsight.selection.search import list_families, search
from firstsight.selection.splits import Fold, map_folds
from firstsight.selection.task import Task, TransformedFold
from firstsight.selection.trials import Judge, Spec, Trial
from firstsight.settings import Settings
from firstsight.targets.scored_rows import ScoredRows
from firstsight.targets.target import Target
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
    target: Target  # calibrated
    # How the spec was chosen. They are empty if no image could be held out.
    folds: list[Fold] = field(default_factory=list)
    method: str = ""
    trials: list[Trial] = field(default_factory=list)
    dropped: list[tuple[Trial, int]] = field(default_factory=list)
    compared: list[tuple[Extractor, Trial]] = field(default_factory=list)  # each one's winner
    validated: ScoredRows | None = None  # on the folds
    recall_targets: list[RecallTarget] = field(default_factory=list)
    held_out: HeldOut | None = None  # that set those targets' thresholds

    @classmethod
    def of(cls, task: Task, rows: np.ndarray, spec: Spec, target: Target) -> "Fit":
        fold = TransformedFold.fit(task, Fold(rows, rows[:0]), *spec.space)
        return cls(task, fold.train_rows, spec, fold.transform, *spec.fit(fold), target)

    @property
    def winner(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.spec == self.spec), None)

    def refit(self, rows: np.ndarray) -> "Fit":
        """The same choice on other rows, with no search, and as loosely as a candidate."""
        return Fit.of(replace(self.task, is_for_validation=True), rows, self.spec, self.target)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.head.scores(self.transform(self.task.X, rows))

    def answers(self, rows: np.ndarray) -> ScoredRows:
        return self.target.scored(rows, self.scores(rows), self.task.truth[rows])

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
    folds, method = plan.validation_folds(train, val, task.strata, task.groups, settings)
    # A given validation set may hold few of a rare class, so the training rows are folded too.
    is_few = settings.min_recall and len(folds) == 1 and len(train) <= plan.LARGE
    extra = task.folds(train, plan.FOLDS) if is_few else []
    if not folds:
        fit = Fit.of(task, train, list_families(task, settings)[-1], task.target)
        return with_recall_targets(fit, extra, settings)
    judge = Judge(task, folds)
    searches = [search(task, folds, settings) for task in tasks]
    winners = [judge.winner(trials) for trials, _ in searches]
    place = max(range(len(tasks)), key=lambda n: (winners[n].accuracy, -winners[n].log_loss))
    chosen = tracked([winners[place]], "Refitting the winner", 1)
    (fit,) = [Fit.of(tasks[place], train, winner.spec, winner.target) for winner in chosen]
    compared = [(task.extractor, winner) for task, winner in zip(tasks, winners, strict=True)]
    trials, dropped = searches[place]
    fit = replace(fit, folds=folds, method=method, validated=winners[place].answers)
    fit = replace(fit, trials=trials, dropped=dropped, compared=compared)
    return with_recall_targets(fit, extra, settings)


def with_recall_targets(fit: Fit, extra: list[Fold], settings: Settings) -> Fit:
    if not settings.min_recall:
        return fit
    held_out = held_out_logits(fit, extra)
    target, reached = meet_targets(fit.target, held_out, settings.min_recall)
    own = slice(len(fit.validated.rows) if fit.validated else 0)
    parts = held_out.rows[own], held_out.logits[own], held_out.truth[own]
    validated = fit.validated and target.for_logits().scored(*parts)
    return replace(
        fit, target=target, recall_targets=reached, validated=validated, held_out=held_out
    )


def held_out_logits(fit: Fit, extra: list[Fold]) -> HeldOut:
    """On the fit's own folds, and then on any others."""
    task, winner = fit.task, fit.winner
    kept = [] if winner is None or winner.scores is None else [winner.scores]
    folds = extra if kept else fit.folds + extra
    parts = map_folds(lambda fold: fit.refit(fold.train).scores(fold.held_out), folds)
    none = np.empty((0, len(task.target.classes)))
    scores = stacked([none, *kept, *tracked(parts, "Scoring held-out images", len(folds))])
    rows = np.concatenate([fit.train_rows[:0], *(fold.held_out for fold in fit.folds + extra)])
    logits = filled(
        scores.shape, np.float32, lambda part: fit.target.calibration.logits(scores[part])
    )
    return HeldOut(rows, logits, task.truth[rows], task.groups[rows])


def nested_answers(
    tasks: list[Task], train: np.ndarray, val: np.ndarray, settings: Settings
) -> ScoredRows | None:
    """Each row's answer from a whole selection and refit that never saw it."""
    task = tasks[0]
    folds = task.folds(train, settings.folds or plan.FOLDS)
    answers = []
    for fold in tracked(folds, "Nested cross-validation", len(folds)):
        with watching(None):
            answers.append(tune(tasks, fold.train, val, settings).answers(fold.held_out))
    return ScoredRows.joined(answers) if answers else None


def label_check_answers(fit: Fit, rows: np.ndarray) -> list[ScoredRows]:
    """A given validation set says nothing of the training labels, so the winner is folded too."""
    folds = fit.task.folds(rows, 3) if len(rows) <= plan.LARGE else []
    plain = replace(fit, target=fit.winner.target) if fit.winner else fit  # with no recall target
    return plain.cross_answers(folds, "Checking labels")


def out_of_fold_probabilities(fit: Fit, train: np.ndarray) -> np.ndarray:
    """For every row, from a fit that never saw it. A row that no fold can hold out gets 1/K."""
    task = fit.task
    count = len(fit.target.classes)
    chances = fit.target.probabilities
    probabilities = filled((len(task.X), count), float, lambda _: 1 / count)
    if len(others := np.setdiff1d(np.arange(len(task.X)), train)):
        probabilities[others] = chances(fit.scores(others))
    for fold in fit.folds if len(fit.folds) > 1 else task.folds(train, plan.FOLDS):
        probabilities[fold.held_out] = chances(fit.refit(fold.train).scores(fold.held_out))
    return probabilities
