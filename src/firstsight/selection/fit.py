"""From features and labels to a tuned, calibrated classifier. It knows nothing of files."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from msgspec import structs

from firstsight.features.extractor import Extractor
from firstsight.findings import warn
from firstsight.model.on_features.heads import Head
from firstsight.record import Candidate, Method
from firstsight.selection.candidates.trials import Judge, Spec, Trial
from firstsight.selection.search import list_families, search
from firstsight.selection.splits import plan
from firstsight.selection.splits.folds import Fold, map_folds
from firstsight.selection.task import Task, TransformedFold
from firstsight.settings.groups import Search
from firstsight.targets.answers import Answers
from firstsight.targets.calibration import Calibration
from firstsight.targets.target import Target
from firstsight.transforms.affine import Affine
from firstsight.utils.progress import tracked, watching


@dataclass(frozen=True)
class Fit:
    """A candidate, fitted on some rows."""

    task: Task
    train_rows: np.ndarray  # one of each set of copies
    spec: Spec
    transform: Affine
    head: Head
    figures: dict[str, Any]  # what run.json says of the head's own fit
    calibration: Calibration
    target: Target

    @classmethod
    def of(
        cls, task: Task, rows: np.ndarray, spec: Spec, calibration: Calibration, target: Target
    ) -> "Fit":
        fold = TransformedFold.fit(task, Fold(rows, rows[:0]), *spec.space)
        head, figures = spec.fit(fold)
        return cls(task, fold.train_rows, spec, fold.transform, head, figures, calibration, target)

    def refit(self, rows: np.ndarray) -> "Fit":
        """The same choice on other rows, with no search, and as loosely as a candidate."""
        task = replace(self.task, is_for_validation=True)
        return Fit.of(task, rows, self.spec, self.calibration, self.target)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.head.scores(self.transform(self.task.X, rows))

    def answers(self, rows: np.ndarray) -> Answers:
        return self.task.answers(self.target, rows, self.calibration(self.scores(rows)))

    def cross_answers(self, folds: list[Fold], activity: str) -> Answers:
        answers = map_folds(lambda fold: self.refit(fold.train).answers(fold.held_out), folds)
        return Answers.joined(list(tracked(answers, activity, len(folds))))


@dataclass(frozen=True)
class Selection:
    """The winner, fitted on all the training rows, and how it was chosen.

    If no image could be held out, there is only the fit.
    """

    fit: Fit
    folds: list[Fold] = field(default_factory=list)
    method: str = ""
    winner: Trial | None = None
    trials: list[Trial] = field(default_factory=list)
    dropped: list[tuple[Trial, int]] = field(default_factory=list)  # each with its number of rows
    compared: list[tuple[Extractor, Trial]] = field(default_factory=list)  # each one's winner

    def held_out(self) -> Answers | None:
        """The winner's answers on the folds."""
        if not self.winner:
            return None
        if self.winner.scores is None:  # they were too many to keep for every trial
            return self.fit.cross_answers(self.folds, "Scoring held-out images")
        rows = np.concatenate([fold.held_out for fold in self.folds])
        outputs = self.fit.calibration(self.winner.scores)
        return self.fit.task.answers(self.fit.target, rows, outputs)

    def check(self) -> None:
        figures = self.fit.figures
        if not self.winner:
            message = "No class has two unrelated images that a person labelled, to validate on."
            warn("untuned", f"{message} The settings are defaults, and are not calibrated.")
        if not figures.get("converged", True):
            message = (
                f"The final fit stopped at an objective of {figures['objective']:.4g}, which may "
                f"be {figures['gap']:.2g} above the optimum."
            )
            advice = "A larger --reg, or --scale standard, makes the problem easier."
            warn("not-converged", message, advice)

    def record(self) -> Method:
        best: Candidate = self.winner.record() if self.winner else self.fit.spec.record()
        return Method(
            best=structs.replace(best, **self.fit.figures),
            trials=[trial.record() for trial in self.trials],
            compared=[trial.record(features=one.sized_name) for one, trial in self.compared],
            dropped=[trial.record(rows=rows) for trial, rows in self.dropped],
        )


def select(tasks: list[Task], train: np.ndarray, val: np.ndarray, settings: Search) -> Selection:
    """Validates the candidates, chooses one, and fits it on all of `train`.

    The tasks differ only in their features, which are compared on the same folds.
    """
    task = tasks[0]
    folds, method = task.validation_folds(train, val, settings.folds)
    if not folds:
        spec = list_families(task, settings)[-1]
        calibration = Calibration.none(task.target.objective.width)
        return Selection(Fit.of(task, train, spec, calibration, task.target))
    searches = [search(task, folds, settings) for task in tasks]
    winners = [Judge(task, folds).winner(trials) for trials, _ in searches]
    place = max(range(len(tasks)), key=lambda n: (winners[n].accuracy, -winners[n].log_loss))
    (fit,) = [
        Fit.of(tasks[place], train, winner.spec, winner.calibration, winner.target)
        for winner in tracked([winners[place]], "Refitting the winner", 1)
    ]
    compared = [(task.extractor, winner) for task, winner in zip(tasks, winners, strict=True)]
    return Selection(fit, folds, method, winners[place], *searches[place], compared)


def nested_answers(
    tasks: list[Task], train: np.ndarray, val: np.ndarray, settings: Search
) -> Answers | None:
    """Each row's answer from a whole selection and refit that never saw it."""
    folds, answers = tasks[0].folds(train, settings.folds or plan.FOLDS), []
    for fold in tracked(folds, "Nested cross-validation", len(folds)):
        with watching(None):
            answers.append(select(tasks, fold.train, val, settings).fit.answers(fold.held_out))
    return Answers.joined(answers) if answers else None
