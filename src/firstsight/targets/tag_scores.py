"""Average precision and F1, for several tags an image."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from firstsight.findings import warn
from firstsight.targets.answers import Answers
from firstsight.targets.calibration import sigmoid
from firstsight.targets.class_scores import LEAST_SKILL, ClassRow, precision_curve
from firstsight.targets.target import Scores
from firstsight.utils.statistics import calibration_error, interval, share


class TagRow(ClassRow):
    threshold: float
    f1: float | None
    average_precision: float | None


@dataclass(frozen=True)
class TagScores(Scores):
    interval: list[float]
    mean_average_precision: float
    macro_f1: float
    micro_f1: float
    chance: float  # the mean average precision of random answers
    calibration_error: float
    classes: list[Any]
    per_class: dict[str, TagRow]

    @property
    def figure(self) -> float:
        return self.mean_average_precision

    @property
    def can_doubt_labels(self) -> bool:
        return self.figure - self.chance > LEAST_SKILL * (1 - self.chance)

    def check(self) -> None:
        if self.interval[0] <= self.chance < 1:
            message = "The model ranks the images no better than chance does."
            warn("at-chance", message, "Try other --features or more images.")


class Ranking(NamedTuple):
    average_precisions: np.ndarray  # for each tag, or NaN if no row has it
    # For each row, their mean plus the row's influence on it. The spread gives the mean's error.
    pseudo_values: np.ndarray


def ranking(answers: Answers) -> Ranking:
    truth = answers.truth
    precisions, total = np.full(truth.values.shape[1], np.nan), np.zeros(len(truth))
    tested = np.flatnonzero(truth.values.any(axis=0))
    for tag in tested:
        known = truth.is_known[:, tag]
        logits, has_tag = answers.outputs[known, tag], truth.values[known, tag]
        precisions[tag], influences = average_precision(logits, has_tag)
        total += precisions[tag]
        total[known] += len(total) * influences
    return Ranking(precisions, total / max(1, len(tested)))


def average_precision(scores: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """AP = mean over positives i of p_i, the precision among the n_i rows that score as much.

    Its derivative in the weight of row j, which comes second, is, over the number of positives,

        y_j (p_j - AP)  +  sum over positives i with s_i <= s_j of (y_j - p_i) / n_i
    """
    own = np.sort(scores[y == 1])
    above = len(scores) - np.searchsorted(np.sort(scores), own)
    precisions = (len(own) - np.searchsorted(own, own)) / above
    mean, below = precisions.mean(), np.searchsorted(own, scores, "right")
    gains = np.append(0, np.cumsum(1 / above))[below]
    losses = np.append(0, np.cumsum(precisions / above))[below]
    return float(mean), (y * (precisions[below - 1] - mean + gains) - losses) / len(own)


def score_tags(answers: Answers, tags: list[Any], thresholds: np.ndarray, method: str) -> TagScores:
    groups, is_known = answers.groups, answers.truth.is_known
    has, is_given = answers.truth.values == 1, answers.decisions & is_known
    chances, ranked = sigmoid(answers.outputs), ranking(answers)
    hits = (has & is_given).sum(axis=0)
    sizes = has.sum(axis=0) + is_given.sum(axis=0)
    f1, is_tested = 2 * hits / sizes.clip(1), has.any(axis=0)
    per_tag = {}
    for n, tag in enumerate(tags):
        known, own, given = is_known[:, n], has[:, n], is_given[:, n]
        recall, recall_interval = share(given[own], groups[own])
        precision, precision_interval = share(own[given], groups[given])
        per_tag[str(tag)] = TagRow(
            count=int(own.sum()),
            threshold=float(thresholds[n]),
            recall=recall,
            recall_interval=recall_interval,
            precision=precision,
            precision_interval=precision_interval,
            f1=float(f1[n]) if own.any() else None,
            average_precision=float(ranked.average_precisions[n]) if own.any() else None,
            precision_at_recall=precision_curve(answers.outputs[known, n], own[known]),
        )
    priors = has.sum(axis=0) / is_known.sum(axis=0).clip(1)
    tested = max(1, is_tested.sum())
    return TagScores(
        method,
        len(has),
        answers.group_count,
        interval(ranked.pseudo_values, groups),
        mean_average_precision=float(np.nansum(ranked.average_precisions) / tested),
        macro_f1=float(f1[is_tested].sum() / tested),
        micro_f1=float(2 * hits.sum() / max(1, sizes.sum())),
        chance=float(priors.sum() / tested),
        calibration_error=calibration_error(chances[is_known], has[is_known]),
        classes=tags,
        per_class=per_tag,
    )
