"""Accuracy and its kin, with an interval that respects groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firstsight.evaluation.scored_rows import ScoredRows

_Z = 1.959964
_BINS = 15
_LARGEST_CONFUSION = 2000
_SMALL_GAIN = 0.03
CURVE_RECALLS = np.arange(1, 21) / 20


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
    answers: ScoredRows, labels: np.ndarray, classes: list[Any], groups: np.ndarray, method: str
) -> Scores:
    """`answers.rows` index the labels and the groups."""
    (truth, names), groups = encode(labels[answers.rows], classes), groups[answers.rows]
    predicted, right = answers.guesses, answers.right
    members = zip(*(_rows_of_each(codes, len(names)) for codes in (truth, predicted)), strict=True)
    per_class: dict[str, dict[str, Any]] = {}
    for place, (own, answered) in enumerate(members):
        per_class[str(names[place])] = (
            {"count": len(own)}
            | _share("recall", right[own], groups[own])
            | _share("precision", right[answered], groups[answered])
            | {"precision_at_recall": _precision_curve(answers, place, own)}
        )
    confusion = None
    if len(names) <= _LARGEST_CONFUSION:
        cells = np.bincount(truth * len(names) + predicted, minlength=len(names) ** 2)
        confusion = cells.reshape(len(names), -1).tolist()
    recalls = [row["recall"] for row in per_class.values() if row["count"]]
    sizes, confidence, accuracy = reliability(answers.confidence, right)
    return Scores(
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


def _share(name: str, right: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    if not len(right):
        return {name: None, f"{name}_interval": None}
    return {name: float(right.mean()), f"{name}_interval": interval(right, groups)}


def _precision_curve(answers: ScoredRows, place: int, own: np.ndarray) -> list[float] | None:
    """For each of CURVE_RECALLS, the best precision of a threshold that reaches it."""
    if place >= answers.probabilities.shape[1] or not len(own):
        return None
    chances = answers.probabilities[:, place]
    everyone, thresholds = np.sort(chances), np.sort(chances[own])
    found = len(own) - np.searchsorted(thresholds, thresholds)
    precisions = found / (len(everyone) - np.searchsorted(everyone, thresholds))
    needed = np.ceil(CURVE_RECALLS * len(own) - 1e-9).astype(int)
    return np.maximum.accumulate(precisions)[len(own) - needed].round(3).tolist()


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
    if n < len(right) and (error := standard_error(right.astype(float), groups)) > 1e-12:
        n = min(len(right), max(n, p * (1 - p) / error**2))
    centre, half = p + _Z**2 / (2 * n), _Z * np.sqrt(p * (1 - p) / n + (_Z / (2 * n)) ** 2)
    low, high = (float(end / (1 + _Z**2 / n)) for end in (centre - half, centre + half))
    return [min(p, max(0.0, low)), max(p, min(1.0, high))]


def paired_interval(gains: np.ndarray, groups: np.ndarray) -> list[float]:
    """The 95% interval of a difference in accuracy. Each image's gain is -1, 0 or 1."""
    mean, half = float(gains.mean()), _Z * _paired_error(gains, groups)
    return [max(-1.0, mean - half), min(1.0, mean + half)]


def trend(gains: np.ndarray, groups: np.ndarray) -> str:
    """Whether accuracy is "rising" beyond its error, surely about "level", or "unclear"."""
    if gains.mean() > _paired_error(gains, groups):
        return "rising"
    return "level" if paired_interval(gains, groups)[1] < _SMALL_GAIN else "unclear"


def _paired_error(gains: np.ndarray, groups: np.ndarray) -> float:
    """Half a gain and half a loss are added (Agresti and Min), as no change seen is no proof."""
    return float(np.hypot(standard_error(gains, groups), 1 / len(np.unique(groups))))


def reliability(
    confidence: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of 15 bins of confidence that is not empty: its size, confidence and accuracy."""
    bins = np.unique(np.minimum(confidence * _BINS, _BINS - 1).astype(int), return_inverse=True)[1]
    sizes = np.bincount(bins)
    return sizes, np.bincount(bins, confidence) / sizes, np.bincount(bins, right) / sizes
