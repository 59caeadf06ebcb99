"""Accuracy and the figures that go with it, for one class an image."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from firstsight.data.labels import encode
from firstsight.findings import warn
from firstsight.targets.answers import Answers
from firstsight.targets.classification import Classification
from firstsight.targets.target import Scores
from firstsight.utils.arrays import blocks
from firstsight.utils.statistics import calibration_error, interval, share
from firstsight.utils.text import some_of

LEAST_SKILL = 0.25  # of the way from chance to perfect, for a model to doubt labels
CURVE_RECALLS = np.arange(1, 21) / 20
_LARGEST_CONFUSION = 2000
_MOST_SCORES_FOR_CURVES = 1 << 22


class ClassRow(TypedDict):
    """An entry of `per_class`. A share is None where no image gives it."""

    count: int
    recall: float | None
    recall_interval: list[float] | None
    precision: NotRequired[float | None]
    precision_interval: NotRequired[list[float] | None]
    precision_at_recall: NotRequired[list[float] | None]


@dataclass(frozen=True)
class ClassScores(Scores):
    interval: list[float]
    accuracy: float
    top5_accuracy: float
    balanced_accuracy: float
    calibration_error: float
    classes: list[Any]
    per_class: dict[str, ClassRow]
    confusion: list[list[int]] | None

    @property
    def figure(self) -> float:
        return self.accuracy

    @property
    def largest_class(self) -> tuple[str, float]:
        """Its name, and its share of the images."""
        name = max(self.per_class, key=lambda name: self.per_class[name]["count"])
        return name, self.per_class[name]["count"] / self.count

    @property
    def can_doubt_labels(self) -> bool:
        return self.balanced_accuracy - self._chance > LEAST_SKILL * (1 - self._chance)

    def check(self) -> None:
        """Balanced weights give up accuracy on purpose, so a model must fail by both measures."""
        name, share = self.largest_class
        is_at_chance = self.balanced_accuracy <= 1.1 * self._chance
        if share < 1 and self.accuracy <= share + 1e-9 and is_at_chance:
            advice = "Try other --features or more images."
            if share > 1.5 * self._chance:
                advice = "Try --class-weight balanced, other --features or more images."
            warn("at-chance", f"The model does no better than always answering {name}.", advice)

    @property
    def _chance(self) -> float:
        return 1 / max(2, sum(row["count"] > 0 for row in self.per_class.values()))


def score_classes(
    target: Classification, answers: Answers, labels: np.ndarray, method: str
) -> ClassScores:
    truth, names = encode(labels, target.classes)
    if unseen := some_of(names[len(target.classes) :], 10):
        message = f"These classes have no training images, so they count as wrong: {unseen}."
        warn("unseen-class", message, "Add training images, or use --merge or --ignore-label.")
    groups, is_right = answers.groups, answers.decisions == truth
    curves = _precision_curves(target, answers, truth)
    rows_of_class = _rows_of_each(truth, len(names))
    rows_of_answer = _rows_of_each(answers.decisions, len(names))
    per_class = {}
    for place, (own, answered) in enumerate(zip(rows_of_class, rows_of_answer, strict=True)):
        row = recall_row(is_right[own], groups[own])
        row["precision"], row["precision_interval"] = share(is_right[answered], groups[answered])
        row["precision_at_recall"] = curves.get(place)
        per_class[str(names[place])] = row
    confusion = None
    if len(names) <= _LARGEST_CONFUSION:
        cells = np.bincount(truth * len(names) + answers.decisions, minlength=len(names) ** 2)
        confusion = cells.reshape(len(names), -1).tolist()
    return ClassScores(
        method,
        len(truth),
        answers.group_count,
        interval(is_right, groups),
        accuracy=float(is_right.mean()),
        top5_accuracy=float((is_right | _is_in_top_five(target, answers)).mean()),
        balanced_accuracy=float(
            np.mean([is_right[own].mean() for own in rows_of_class if len(own)])
        ),
        calibration_error=calibration_error(target.details(answers)["confidence"], is_right),
        classes=names,
        per_class=per_class,
        confusion=confusion,
    )


def recall_row(is_found: np.ndarray, groups: np.ndarray) -> ClassRow:
    recall, ends = share(is_found, groups)
    return ClassRow(count=len(is_found), recall=recall, recall_interval=ends)


def precision_curve(chances: np.ndarray, is_own: np.ndarray) -> list[float] | None:
    """For each of CURVE_RECALLS, the best precision of a threshold that reaches it."""
    count = int(is_own.sum())
    if not count:
        return None
    everyone, thresholds = np.sort(chances), np.sort(chances[is_own])
    found = count - np.searchsorted(thresholds, thresholds)
    precisions = found / (len(everyone) - np.searchsorted(everyone, thresholds))
    needed = np.ceil(CURVE_RECALLS * count - 1e-9).astype(int)
    return np.maximum.accumulate(precisions)[count - needed].round(3).tolist()


def _precision_curves(
    target: Classification, answers: Answers, truth: np.ndarray
) -> dict[int, list[float] | None]:
    if answers.outputs.size > _MOST_SCORES_FOR_CURVES:
        return {}
    columns = target.probabilities(answers.outputs).T
    return {place: precision_curve(column, truth == place) for place, column in enumerate(columns)}


def _is_in_top_five(target: Classification, answers: Answers) -> np.ndarray:
    """A tie goes to the earlier class."""
    found = []
    for block in blocks(*answers.outputs.shape):
        sums, labels = answers.outputs[block] + target.decision, answers.truth.values[block, None]
        own = np.take_along_axis(sums, labels, 1)
        is_ahead = (sums > own) | ((sums == own) & (np.arange(sums.shape[1]) < labels))
        found.append(is_ahead.sum(axis=1) < 5)
    return np.concatenate(found) & answers.truth.is_known


def _rows_of_each(codes: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(codes, minlength=count))[:-1]
    return np.split(np.argsort(codes, kind="stable"), ends)
