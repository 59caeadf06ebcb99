"""Average precision and F1, for several tags an image."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from firstsight.findings import warn
from firstsight.targets.class_scores import precision_curve, share_with_interval
from firstsight.targets.scored_rows import ScoredRows
from firstsight.targets.target import Scores
from firstsight.utils.statistics import interval, reliability

_LEAST_SKILL = 0.25  # of the way from chance to perfect


@dataclass(frozen=True)
class ScoredTags(ScoredRows):
    """`guesses`, `probabilities` and these have a column for each tag."""

    truth: np.ndarray
    logits: np.ndarray  # which rank the rows where probabilities round to 1

    @property
    def right(self) -> np.ndarray:
        return self._ranking[1]

    @property
    def average_precisions(self) -> np.ndarray:
        """NaN for a tag that no row has."""
        return self._ranking[0]

    @property
    def is_mistake(self) -> np.ndarray:
        return np.any((self.guesses != self.truth) & (self.truth >= 0), axis=1)

    def brief(self) -> "ScoredRows":
        return self

    def doubts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The one tag that is likeliest to be wrong or forgotten is turned over."""
        against = np.where(self.truth < 0, 0, np.abs(self.truth - self.probabilities))
        better = self.truth == 1
        worst = (np.arange(len(self.rows)), against.argmax(axis=1))
        better[worst] = ~better[worst]
        return against[worst] > 0.5, better, against[worst], 1 - against[worst]

    def recalled(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.nonzero(truth == 1)[1], self.guesses[truth == 1]

    @cached_property
    def _ranking(self) -> tuple[np.ndarray, np.ndarray]:
        """Each tag's average precision, and each row's pseudo-value of their mean.

        A pseudo-value is the mean plus the row's influence on it, so their spread gives its error.
        """
        precisions = np.full(self.truth.shape[1], np.nan)
        total = np.zeros(len(self.rows))
        for tag in np.flatnonzero((self.truth == 1).any(axis=0)):
            known = self.truth[:, tag] >= 0
            found = average_precision(self.logits[known, tag], self.truth[known, tag])
            precisions[tag] = found[0]
            total += found[0]
            total[known] += len(total) * found[1]
        return precisions, total / max(1, int((~np.isnan(precisions)).sum()))


def average_precision(scores: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """AP = mean over positives i of p_i, the precision among the n_i rows that score as much.

    Its derivative in the weight of row j, which comes second, is, over the number of positives,
        y_j (p_j - AP)  +  sum over positives i with s_i <= s_j of (y_j - p_i) / n_i
    """
    own = np.sort(scores[y == 1])
    above = len(scores) - np.searchsorted(np.sort(scores), own)
    precisions = (len(own) - np.searchsorted(own, own)) / above
    mean, below = precisions.mean(), np.searchsorted(own, scores, "right")
    gains, losses = (np.append(0, np.cumsum(part / above))[below] for part in (1, precisions))
    return float(mean), (y * (precisions[below - 1] - mean + gains) - losses) / len(own)


@dataclass(frozen=True)
class TagScores(Scores):
    mean_average_precision: float
    interval: list[float]
    macro_f1: float
    micro_f1: float
    chance: float  # the mean average precision of answers by lot
    calibration_error: float
    classes: list[Any]
    per_class: dict[str, dict[str, Any]]

    @property
    def figure(self) -> float:
        return self.mean_average_precision

    @property
    def headline(self) -> str:
        return f"mean average precision {self.mean_average_precision:.1%}"

    @property
    def can_doubt_labels(self) -> bool:
        return self.figure - self.chance > _LEAST_SKILL * (1 - self.chance)

    def check(self) -> None:
        if self.interval[0] <= self.chance < 1:
            message = "The model ranks the images no better than chance does."
            warn("at-chance", message, "Try other --features or more images.")


def score(
    answers: ScoredTags, tags: list[Any], thresholds: np.ndarray, groups: np.ndarray, method: str
) -> TagScores:
    groups, truth = groups[answers.rows], answers.truth
    has, is_given = truth == 1, answers.guesses & (truth >= 0)
    hits = (has & is_given).sum(axis=0)
    sizes = has.sum(axis=0) + is_given.sum(axis=0)
    f1, is_tested, per_tag = 2 * hits / sizes.clip(1), has.any(axis=0), {}
    for n, tag in enumerate(tags):
        known, own, given = truth[:, n] >= 0, has[:, n], is_given[:, n]
        per_tag[str(tag)] = (
            {"count": int(own.sum()), "threshold": float(thresholds[n])}
            | share_with_interval("recall", given[own], groups[own])
            | share_with_interval("precision", own[given], groups[given])
            | {"f1": float(f1[n]) if own.any() else None}
            | {"average_precision": float(answers.average_precisions[n]) if own.any() else None}
            | {"precision_at_recall": precision_curve(answers.probabilities[known, n], own[known])}
        )
    counts, stated, actual = reliability(answers.probabilities[truth >= 0], has[truth >= 0])
    priors = has.sum(axis=0) / (truth >= 0).sum(axis=0).clip(1)
    tested = max(1, is_tested.sum())
    return TagScores(
        method,
        len(truth),
        len(np.unique(groups)),
        mean_average_precision=float(np.nansum(answers.average_precisions) / tested),
        interval=interval(answers.right, groups),
        macro_f1=float(f1[is_tested].sum() / tested),
        micro_f1=float(2 * hits.sum() / max(1, sizes.sum())),
        chance=float(priors.sum() / tested),
        calibration_error=float(counts @ np.abs(stated - actual) / max(1, counts.sum())),
        classes=tags,
        per_class=per_tag,
    )
