"""Accuracy and its kin, with an interval that respects groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from firstsight.evaluation.answers import Answers

_Z = 1.959964
_BINS = 15
_LARGEST_CONFUSION = 2000


@dataclass(frozen=True)
class Scores:
    """What `run.test` holds and `evaluate --json` prints. docs/files.md explains each field."""

    method: str
    count: int
    groups: int
    accuracy: float
    interval: list[float]
    top5_accuracy: float
    balanced_accuracy: float
    calibration_error: float
    classes: list[Any]
    per_class: dict[str, dict[str, Any]]
    confusion: list[list[int]] | None

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def encode(labels: np.ndarray, classes: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Labels as places in `classes`, to which any that it lacks are added. They match as text."""
    places, names = {str(name): place for place, name in enumerate(classes)}, list(classes)
    for label in sorted(set(labels)):
        if str(label) not in places:
            places[str(label)] = len(names)
            names.append(label)
    return np.array([places[str(label)] for label in labels], dtype=np.int64), names


def score(
    answers: Answers, labels: np.ndarray, classes: list[Any], groups: np.ndarray, method: str
) -> Scores:
    """`answers.rows` index the labels and the groups."""
    (truth, names), groups = encode(labels[answers.rows], classes), groups[answers.rows]
    predicted, right = answers.guesses, answers.right
    places = np.arange(len(names))
    precisions, recalls, _, counts = precision_recall_fscore_support(
        truth, predicted, labels=places, zero_division=np.nan
    )
    per_class = {
        str(name): {"count": int(n), "recall": _number(recall), "precision": _number(precision)}
        for name, n, recall, precision in zip(names, counts, recalls, precisions, strict=True)
    }
    is_small = len(names) <= _LARGEST_CONFUSION
    confusion = confusion_matrix(truth, predicted, labels=places).tolist() if is_small else None
    sizes, confidence, accuracy = reliability(answers.confidence, right)
    return Scores(
        method,
        len(truth),
        len(np.unique(groups)),
        float(right.mean()),
        interval(right, groups),
        float((answers.label_rank < 5).mean()),
        float(np.nanmean(recalls)),
        float(sizes @ np.abs(confidence - accuracy) / len(truth)),
        names,
        per_class,
        confusion,
    )


def _number(share: float) -> float | None:
    return None if np.isnan(share) else float(share)


def standard_error(
    values: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Of a weighted mean, where groups are independent and their members are not."""
    weights = np.ones(len(values)) if weights is None else weights
    deviations = weights * (values - np.average(values, weights=weights)) / weights.sum()
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    return float(np.sqrt(totals @ totals * len(totals) / max(1, len(totals) - 1)))


def interval(right: np.ndarray, groups: np.ndarray) -> list[float]:
    """The 95% Wilson interval, (p + z²/2n ± z sqrt(p(1-p)/n + z²/4n²)) / (1 + z²/n).

    Related images count as less than one sample each: n is p(1-p) over the variance across groups.
    """
    p, sizes = float(right.mean()), np.unique(groups, return_counts=True)[1]
    n = len(right) ** 2 / float(sizes @ sizes)  # if each group were right or wrong as one
    if (error := standard_error(right.astype(float), groups)) > 1e-12:
        n = min(len(right), max(n, p * (1 - p) / error**2))
    centre, half = p + _Z**2 / (2 * n), _Z * np.sqrt(p * (1 - p) / n + (_Z / (2 * n)) ** 2)
    low, high = (float(end / (1 + _Z**2 / n)) for end in (centre - half, centre + half))
    return [min(p, max(0.0, low)), max(p, min(1.0, high))]


def reliability(
    confidence: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of 15 bins of confidence that is not empty: its size, confidence and accuracy."""
    bins = np.unique(np.minimum(confidence * _BINS, _BINS - 1).astype(int), return_inverse=True)[1]
    sizes = np.bincount(bins)
    return sizes, np.bincount(bins, confidence) / sizes, np.bincount(bins, right) / sizes
