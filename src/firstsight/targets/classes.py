"""One class for each image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.data.labels import encode
from firstsight.linear.weights import ClassWeight, class_weights
from firstsight.neighbors.votes import shares
from firstsight.targets import class_scores
from firstsight.targets.calibration import Calibration, calibrate
from firstsight.targets.scored_rows import ScoredClasses, ScoredRows
from firstsight.targets.target import Scores, Target
from firstsight.utils.arrays import blocks
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.scratch import filled

SHARE_FLOOR = 0.01  # a class with no vote is unlikely, not impossible
_MOST_PROBABILITIES_KEPT = 1 << 22
_ROUNDS_WITH_OFFSETS = 4


@dataclass(frozen=True, eq=False)
class Classes(Target):
    """`truth` holds places in `classes`."""

    kind: ClassVar = "classes"
    losses: ClassVar = {"svm": "hinge", "softmax": "cross-entropy"}

    @classmethod
    def of(cls, values: Any, wanted: ClassWeight = None) -> Self:
        """For these training labels. The answer of least expected cost has the largest p * w."""
        zeros = np.zeros(len(classes := sorted(set(values))))
        plain = cls(classes, zeros + 1, Calibration(1.0, zeros), zeros)
        weights = plain.weights_for(np.bincount(plain.encode(values)), len(values), wanted)
        return replace(plain, weights=weights, decision=np.log(weights))

    def weights_for(self, sizes: np.ndarray, total: int, wanted: ClassWeight) -> np.ndarray:
        return class_weights(sizes.clip(1), [*map(str, self.classes)], wanted)

    def encode(self, values: np.ndarray) -> np.ndarray:
        places = encode(values, self.classes)[0]
        return np.where(places < len(self.classes), places, -1)

    def strata(self, truth: np.ndarray) -> np.ndarray:
        return truth

    def row_weights(self, truth: np.ndarray) -> np.ndarray:
        return np.append(self.weights, 1)[truth]

    def vote(self, weights: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """score = log(the class's share of the vote + SHARE_FLOOR)"""

        def block(part: slice) -> np.ndarray:
            # Only the classes that got a vote need a logarithm.
            scores = shares(weights[part], truth[part], len(self.classes))
            voted = np.log(np.take_along_axis(scores, truth[part], 1) + SHARE_FLOOR)
            scores.fill(np.log(SHARE_FLOOR))
            np.put_along_axis(scores, truth[part], voted, 1)
            return scores

        return filled((len(truth), len(self.classes)), float, block)

    def is_named(self, truth: np.ndarray, place: int) -> np.ndarray:
        return (truth == place).astype(np.int8)

    def shortfalls(self, logits: np.ndarray, place: int) -> np.ndarray:
        return np.delete(logits, place, axis=1).max(axis=1) - logits[:, place]

    def contrast(self, coef: np.ndarray, place: int, truth: np.ndarray) -> np.ndarray:
        """The class's weights less the other classes', each by its size."""
        sizes = np.bincount(truth[truth != place], minlength=len(coef))
        return coef[place] - sizes @ coef / sizes.sum()

    def log_loss(self, logits: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
        errors = self.for_logits().probabilities(logits)
        own = (np.arange(len(truth)), truth)
        loss = -np.log(np.maximum(errors[own], 1e-300)).mean()
        errors[own] -= 1
        return float(loss), errors / len(truth)

    def decided(self, logits: np.ndarray, truth: np.ndarray) -> Self:
        return replace(self, decision=np.log(self.weights))

    def named(self, answers: np.ndarray) -> list[Any]:
        return [self.classes[place] for place in answers]

    def calibrated(self, scores: np.ndarray, truth: np.ndarray) -> tuple[Self, float]:
        (calibration, log_loss) = calibrate(scores, truth)
        offsets = self.calibration.offsets
        for _ in range(_ROUNDS_WITH_OFFSETS if offsets.any() else 0):
            shifted = scores + offsets / calibration.inverse_temperature
            calibration, log_loss = calibrate(shifted, truth)
        return replace(self, calibration=replace(calibration, offsets=offsets)), log_loss

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        logits = self.calibration.logits(scores)  # SciPy's softmax would slow `predict`
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits, out=logits)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return (self.calibration.logits(scores) + self.decision).argmax(axis=1)

    def described(self, scores: np.ndarray, top: int) -> Iterator[dict[str, Any]]:
        for chances in self.probabilities(scores):
            ranked = np.argsort(-chances * np.exp(self.decision), kind="stable")[:top]
            best = [{"label": self.classes[c], "confidence": float(chances[c])} for c in ranked]
            yield {**best[0], "top": best}

    def scored(self, rows: np.ndarray, scores: np.ndarray, truth: np.ndarray) -> ScoredRows:
        parts = (
            ScoredClasses.of(
                rows[part], self.probabilities(scores[part]), truth[part], self.decision
            )
            for part in blocks(*scores.shape)
        )
        is_small = scores.size <= _MOST_PROBABILITIES_KEPT
        return ScoredRows.joined([part if is_small else part.brief() for part in parts])

    def scores_of(
        self, scored: ScoredRows, values: np.ndarray, groups: np.ndarray, method: str
    ) -> Scores:
        assert isinstance(scored, ScoredClasses)
        return class_scores.score(scored, values, self.classes, groups, method)

    def onnx_vote(self, graph: Graph, shares: str, truth: str) -> str:
        voted = graph.op("OneHot", truth, len(self.classes), [0.0, 1.0])
        return graph.op("Log", graph.op("Add", graph.op("MatMul", shares, voted), SHARE_FLOOR))

    def onnx_probabilities(self, graph: Graph, logits: str) -> str:
        return graph.op("Softmax", logits)

    def onnx_answer(self, graph: Graph, logits: str) -> str:
        best = graph.op("ArgMax", logits, axis=1, keepdims=0)
        return graph.op("OneHot", best, len(self.classes), [0.0, 1.0])
