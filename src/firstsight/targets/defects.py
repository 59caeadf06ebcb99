"""Good or defective, by how far an image is from the good ones."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.findings import warn
from firstsight.targets.answers import Answers, Truth
from firstsight.targets.calibration import Calibration
from firstsight.targets.class_scores import ClassRow, recall_row
from firstsight.targets.classification import Classification
from firstsight.targets.target import Prediction, Scores
from firstsight.utils.container import Contents
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.statistics import interval, share, upper_limit

DEFECT = "defect"
FALSE_ALARMS = 0.05
_RATES_SHOWN = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class DefectScores(Scores):
    """A figure that needs defects, or good images, is None without them."""

    auroc: float | None
    recall: float | None
    recall_interval: list[float] | None
    false_alarms: float | None
    false_alarms_interval: list[float] | None
    good: int
    defective: int
    threshold: float
    per_class: dict[str, ClassRow]  # each kind of defect

    @property
    def figure(self) -> float | None:
        return self.auroc

    @property
    def can_doubt_labels(self) -> bool:
        return False

    def check(self) -> None:
        if self.auroc is not None and self.auroc < 0.6:
            message = "The defects score hardly higher than the good images."
            warn("at-chance", message, "If they are tiny, try a larger --size.")


@dataclass(frozen=True, eq=False)
class Defects(Classification):
    """The classes are the good one and "defect". Their logits are 0 and log(the image's score)."""

    kind: ClassVar = "defects"
    read_as: ClassVar = "classes"
    scores_type: ClassVar[type[Scores]] = DefectScores

    false_alarms: float | None = None  # the share of good images that may raise an alarm

    @classmethod
    def against(cls, good: Any) -> Self:
        return cls.unweighted([good, DEFECT])

    @property
    def threshold(self) -> float:
        return float(np.exp(self.decision[0] - self.decision[1]))

    def calibration_for(self, held_out: Answers) -> Calibration:
        """A score is no probability."""
        return Calibration.none(2)

    def fit_decision(self, held_out: Answers) -> Self:
        threshold = self._threshold_for(self.false_alarms or FALSE_ALARMS, held_out)
        return replace(self, decision=np.array([0, -np.log(threshold)]), min_recall={})

    def limits_to_show(self, held_out: Answers) -> list[float]:
        count = held_out.take(held_out.truth.values == 0).group_count
        rates = [rate for rate in _RATES_SHOWN if rate * count > 0.4]
        return [np.log(self._threshold_for(rate, held_out)) for rate in rates]

    def threshold_at(self, limit: float) -> float:
        return float(np.exp(limit))

    def pooled(self, outputs: np.ndarray) -> np.ndarray:
        """A part is as bad as its worst image."""
        return outputs.max(axis=0)

    def weakest(self, answers: Answers) -> list[int]:
        return [1]

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"false_alarms": self.false_alarms}

    @classmethod
    def restored(cls, file: Contents) -> Self:
        rate = file["false_alarms"]
        return replace(super().restored(file), false_alarms=rate and float(rate))

    def _threshold_for(self, rate: float, held_out: Answers) -> float:
        good = held_out.take(held_out.truth.values == 0)
        return upper_limit(self.scores_of(good.outputs), good.group_count, rate)

    @staticmethod
    def logits_of(scores: Any) -> np.ndarray:
        return np.outer(np.log(scores), [0, 1])

    @staticmethod
    def scores_of(logits: np.ndarray) -> np.ndarray:
        return np.exp(logits[..., 1], dtype=float)

    def encode(self, labels: np.ndarray) -> Truth:
        return Truth.from_codes(np.array([str(label) != self.names[0] for label in labels], int))

    def names_of(self, label: Any) -> set[str]:
        """Every kind of defect is a defect."""
        return {self.names[0] if str(label) == self.names[0] else DEFECT}

    def to_row(self, outputs: np.ndarray, top: int) -> Prediction:
        (label,) = self.decode(self.decide(outputs[None]))
        return {
            "label": label,
            "score": float(self.scores_of(outputs)),
            "threshold": self.threshold,
        }

    def details(self, answers: Answers) -> dict[str, np.ndarray]:
        return {"score": self.scores_of(answers.outputs)}

    def score(self, answers: Answers, labels: np.ndarray, method: str) -> Scores:
        groups, is_alarm, is_bad = answers.groups, answers.decisions == 1, answers.truth.values == 1
        auroc, auroc_interval = None, None
        if is_bad.any() and not is_bad.all():
            pseudo_values = _auroc_pseudo_values(answers.outputs[:, 1], is_bad)
            auroc = float(np.clip(pseudo_values.mean(), 0, 1))
            auroc_interval = interval(pseudo_values, groups)
        recall, recall_interval = share(is_alarm[is_bad], groups[is_bad])
        false_alarms, false_alarms_interval = share(is_alarm[~is_bad], groups[~is_bad])
        return DefectScores(
            method,
            len(labels),
            answers.group_count,
            auroc_interval,
            auroc,
            recall,
            recall_interval,
            false_alarms,
            false_alarms_interval,
            good=int((~is_bad).sum()),
            defective=int(is_bad.sum()),
            threshold=self.threshold,
            per_class={
                str(kind): recall_row(is_alarm[labels == kind], groups[labels == kind])
                for kind in sorted(set(labels[is_bad]))
            },
        )

    def _onnx_scores(self, graph: Graph, logits: str) -> dict[str, str]:
        return {"score": graph.op("Exp", graph.op("Gather", logits, 1, axis=1))}


def _auroc_pseudo_values(scores: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
    """From the share of the other kind that each image is ranked rightly against (DeLong, 1988)."""
    shares = np.empty(len(scores))
    for own in (is_bad, ~is_bad):
        others = np.sort(scores[~own])
        below = sum(np.searchsorted(others, scores[own], side) for side in ("left", "right"))
        shares[own] = below / 2 / len(others)
    shares[~is_bad] = 1 - shares[~is_bad]
    auroc = shares[is_bad].mean()
    return auroc + (shares - auroc) / np.where(is_bad, is_bad.mean(), 1 - is_bad.mean())
