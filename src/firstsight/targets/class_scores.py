"""Accuracy and its kin, for one class an image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firstsight.data.labels import encode
from firstsight.findings import warn
from firstsight.targets.scored_rows import ScoredClasses
from firstsight.targets.target import Scores
from firstsight.utils.statistics import interval, reliability
from firstsight.utils.text import some_of

_LARGEST_CONFUSION = 2000
_LEAST_SKILL = 0.25  # of the way from chance to perfect
CURVE_RECALLS = np.arange(1, 21) / 20


@dataclass(frozen=True)
class ClassScores(Scores):
    accuracy: float
    interval: list[float]
    top5_accuracy: float
    balanced_accuracy: float
    calibration_error: float
    classes: list[Any]
    per_class: dict[str, dict[str, Any]]
    confusion: list[list[int]] | None

    @property
    def figure(self) -> float:
        return self.accuracy

    @property
    def headline(self) -> str:
        return f"accuracy {self.accuracy:.1%}"

    @property
    def can_doubt_labels(self) -> bool:
        """A model that is little better than chance disagrees with good labels too."""
        chance = 1 / max(2, sum(bool(row["count"]) for row in self.per_class.values()))
        return self.balanced_accuracy - chance > _LEAST_SKILL * (1 - chance)

    def check(self) -> None:
        """Balanced weights give up accuracy on purpose, so a model must fail by both measures."""
        counts = {name: row["count"] for name, row in self.per_class.items() if row["count"]}
        largest = max(counts, key=counts.__getitem__)
        share, chance = counts[largest] / self.count, 1 / len(counts)
        if share < 1 and self.accuracy <= share + 1e-9 and self.balanced_accuracy <= 1.1 * chance:
            remedy = "--class-weight balanced, " * (share > 1.5 * chance)
            message = f"The model does no better than always answering {largest}."
            warn("at-chance", message, f"Try {remedy}other --features or more images.")


def score(
    answers: ScoredClasses, labels: np.ndarray, classes: list[Any], groups: np.ndarray, method: str
) -> ClassScores:
    """`answers.rows` index the labels and the groups."""
    (truth, names) = encode(labels[answers.rows], classes)
    groups = groups[answers.rows]
    if unseen := some_of(names[len(classes) :], 10):
        advice = "Add training images of it, or use --merge or --ignore-label."
        warn("unseen-class", f"No training images, so always counted as wrong: {unseen}.", advice)
    predicted, right = answers.guesses, answers.right
    members = zip(*(_rows_of_each(codes, len(names)) for codes in (truth, predicted)), strict=True)
    per_class: dict[str, dict[str, Any]] = {}
    for place, (own, answered) in enumerate(members):
        per_class[str(names[place])] = (
            {"count": len(own)}
            | share_with_interval("recall", right[own], groups[own])
            | share_with_interval("precision", right[answered], groups[answered])
            | {"precision_at_recall": _curve(answers, place, truth)}
        )
    confusion = None
    if len(names) <= _LARGEST_CONFUSION:
        cells = np.bincount(truth * len(names) + predicted, minlength=len(names) ** 2)
        confusion = cells.reshape(len(names), -1).tolist()
    recalls = [row["recall"] for row in per_class.values() if row["count"]]
    sizes, confidence, accuracy = reliability(answers.confidence, right)
    return ClassScores(
        method,
        len(truth),
        len(np.unique(groups)),
        float(right.mean()),
        interval(right, groups),
        float((answers.label_rank < 5).mean()),
        float(np.mean(recalls)),
        float(sizes @ np.abs(confidence - accuracy) / len(truth)),
        names,
        per_class,
        confusion,
    )


def _rows_of_each(codes: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(codes, minlength=count))[:-1]
    return np.split(np.argsort(codes, kind="stable"), ends)


def share_with_interval(name: str, right: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    if not len(right):
        return {name: None, f"{name}_interval": None}
    return {name: float(right.mean()), f"{name}_interval": interval(right, groups)}


def _curve(answers: ScoredClasses, place: int, truth: np.ndarray) -> list[float] | None:
    is_kept = place < answers.probabilities.shape[1]
    return precision_curve(answers.probabilities[:, place], truth == place) if is_kept else None


def precision_curve(chances: np.ndarray, is_own: np.ndarray) -> list[float] | None:
    """For each of CURVE_RECALLS, the best precision of a threshold that reaches it."""
    if not (count := int(is_own.sum())):
        return None
    everyone, thresholds = np.sort(chances), np.sort(chances[is_own])
    found = count - np.searchsorted(thresholds, thresholds)
    precisions = found / (len(everyone) - np.searchsorted(everyone, thresholds))
    needed = np.ceil(CURVE_RECALLS * count - 1e-9).astype(int)
    return np.maximum.accumulate(precisions)[count - needed].round(3).tolist()
