"""One class for each image."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.data.labels import Labels, encode
from firstsight.targets.answers import Answers, Doubt, Truth
from firstsight.targets.class_scores import ClassScores, score_classes
from firstsight.targets.classification import Classification
from firstsight.targets.objectives import softmax
from firstsight.targets.target import Prediction, Scores
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.scratch import filled

_EMPTY = re.compile(
    r"_*(empty|blank|nothing|none|background|absent|false[ _-]?trigger|misfire|no[ _-]?animal)s?_*",
    re.IGNORECASE,
)
_SURE = 0.8


@dataclass(frozen=True, eq=False)
class Classes(Classification):
    kind: ClassVar = "classes"
    gives_confidence: ClassVar = True
    read_as: ClassVar = "classes"
    scores_type: ClassVar[type[Scores]] = ClassScores

    @classmethod
    def of(cls, labels: Labels) -> Self:
        return cls.unweighted(sorted(set(labels.values)))

    def encode(self, labels: np.ndarray) -> Truth:
        """A class that the model lacks has no place, so nothing can be fitted to it."""
        places = encode(labels, self.classes)[0]
        return Truth.from_codes(np.where(places < len(self.classes), places, -1))

    def pooled_frames(self, outputs: np.ndarray, is_scenery: np.ndarray) -> np.ndarray:
        """Where a class means an empty scene, frames that surely show something else decide."""
        is_empty = np.array([bool(_EMPTY.fullmatch(name)) for name in self.names])
        chances = self.probabilities(outputs)
        is_sure = is_empty.any() & (chances[:, ~is_empty].max(axis=1, initial=0) >= _SURE)
        if is_empty[chances[~is_scenery].argmax(axis=1)].all():  # the animal may be the scenery
            is_scenery = is_scenery & ~is_sure
        is_sure &= ~is_scenery
        return self.pooled(outputs[is_sure if is_sure.any() else ~is_scenery])

    def to_row(self, outputs: np.ndarray, top: int) -> Prediction:
        chances = softmax(outputs)
        ranked = np.argsort(-(self.preferences(outputs) + self.decision), kind="stable")[:top]
        best = [{"label": self.classes[n], "confidence": float(chances[n])} for n in ranked]
        return {**best[0], "top": best}

    def details(self, answers: Answers) -> dict[str, np.ndarray]:
        return {"confidence": _chances_of(answers.decisions, answers.outputs)}

    def score(self, answers: Answers, labels: np.ndarray, method: str) -> Scores:
        return score_classes(self, answers, labels, method)

    def doubts(self, answers: Answers) -> list[Doubt]:
        """They go by the probabilities, which no weight or recall target has moved."""
        likeliest = answers.outputs.argmax(axis=1)
        theirs = _chances_of(likeliest, answers.outputs)
        own = _chances_of(answers.truth.values, answers.outputs)
        return [
            Doubt(int(answers.rows[n]), self.classes[likeliest[n]], float(theirs[n]), float(own[n]))
            for n in np.flatnonzero(answers.truth.is_known & (theirs > own))
        ]

    def _onnx_scores(self, graph: Graph, logits: str) -> dict[str, str]:
        return {"probabilities": graph.op("Softmax", logits)}


def _chances_of(places: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """For each row, the probability of the class at its place."""

    def block(part: slice) -> Any:
        return np.take_along_axis(softmax(logits[part]), places[part, None], 1)[:, 0]

    return filled((len(logits),), float, block, logits.shape[1])
