"""Good or defective, by how far an image is from the good ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.findings import warn
from firstsight.targets.calibration import Calibration
from firstsight.targets.class_scores import share_with_interval
from firstsight.targets.classes import Classes
from firstsight.targets.scored_rows import ScoredClasses, ScoredRows
from firstsight.targets.target import Scores
from firstsight.utils.statistics import interval

DEFECT = "defect"


@dataclass(frozen=True)
class DefectScores(Scores):
    """What needs bad images, or good ones, is None without them."""

    auroc: float | None
    interval: list[float] | None
    recall: float | None
    recall_interval: list[float] | None
    false_alarms: float | None
    false_alarms_interval: list[float] | None
    good: int
    defective: int
    threshold: float
    per_class: dict[str, dict[str, Any]]  # each kind of defect

    @property
    def figure(self) -> float | None:
        return self.auroc

    @property
    def headline(self) -> str:
        return "recall unknown" if self.recall is None else f"recall {self.recall:.1%}"

    @property
    def can_doubt_labels(self) -> bool:
        return False

    def check(self) -> None:
        if self.auroc is not None and self.auroc < 0.6:
            message = "The defects score hardly higher than the good images."
            warn("at-chance", message, "If they are tiny, try a larger --size.")


@dataclass(frozen=True, eq=False)
class Defects(Classes):
    """The classes are the good one and "defect", and their scores 0 and log(the image's score)."""

    kind: ClassVar = "defects"
    sureness: ClassVar = "score"

    @classmethod
    def above(cls, good: Any, threshold: float) -> Self:
        calibration = Calibration(1.0, np.zeros(2))
        decision = np.array([0, -np.log(threshold)])
        return cls([good, DEFECT], np.ones(2), calibration, decision)

    @property
    def threshold(self) -> float:
        return float(np.exp(self.decision[0] - self.decision[1]))

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.array([str(value) != str(self.classes[0]) for value in values], np.int64)

    def label_from(self, text: str) -> Any:
        return text if text == str(self.classes[0]) else DEFECT

    def described(self, scores: np.ndarray, top: int) -> Iterator[dict[str, Any]]:
        for label, score in zip(self.named(self.decide(scores)), np.exp(scores[:, 1]), strict=True):
            yield {"label": label, "score": float(score), "threshold": self.threshold}

    def scored(self, rows: np.ndarray, scores: np.ndarray, truth: np.ndarray) -> ScoredRows:
        answers = ScoredClasses.of(rows, self.probabilities(scores), truth, self.decision)
        return replace(answers, confidence=np.exp(scores[:, 1]))

    def scores_of(
        self, scored: ScoredRows, values: np.ndarray, groups: np.ndarray, method: str
    ) -> Scores:
        values, groups, is_alarm = values[scored.rows], groups[scored.rows], scored.guesses == 1
        is_bad, per_kind = self.encode(values) == 1, {}
        for kind in sorted(set(values[is_bad])):
            own = values == kind
            recall = share_with_interval("recall", is_alarm[own], groups[own])
            per_kind[str(kind)] = {"count": int(own.sum())} | recall
        ranked = _pairs_in_order(scored.confidence, is_bad) if 0 < is_bad.mean() < 1 else None
        return DefectScores(
            method,
            len(values),
            len(np.unique(groups)),
            auroc=None if ranked is None else float(np.clip(ranked.mean(), 0, 1)),
            interval=None if ranked is None else interval(ranked, groups),
            **share_with_interval("recall", is_alarm[is_bad], groups[is_bad]),
            **share_with_interval("false_alarms", is_alarm[~is_bad], groups[~is_bad]),
            good=int((~is_bad).sum()),
            defective=int(is_bad.sum()),
            threshold=self.threshold,
            per_class=per_kind,
        )


def _pairs_in_order(scores: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
    """Pseudo-values of the AUROC, from each image's share of the other kind that it is on the
    right side of (DeLong et al., 1988).
    """
    shares = np.empty(len(scores))
    for own in (is_bad, ~is_bad):
        others = np.sort(scores[~own])
        below = sum(np.searchsorted(others, scores[own], side) for side in ("left", "right"))
        shares[own] = below / 2 / len(others)
    shares[~is_bad] = 1 - shares[~is_bad]
    auroc = shares[is_bad].mean()
    return auroc + (shares - auroc) / np.where(is_bad, is_bad.mean(), 1 - is_bad.mean())
