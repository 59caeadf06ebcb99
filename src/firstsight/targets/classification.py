"""What classes, tags and defects share: a logit for each name, and a decision added to it."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from firstsight.data import limits
from firstsight.data.labels import names_in
from firstsight.linear.weights import ClassWeight, class_weights
from firstsight.targets.answers import Answers, Truth
from firstsight.targets.calibration import sigmoid
from firstsight.targets.objectives import Objective, Softmax, softmax
from firstsight.targets.target import Target
from firstsight.utils.container import FLOATS, Contents, require
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.scratch import filled
from firstsight.utils.statistics import share

_THRESHOLDS_SHOWN = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True, eq=False)
class Classification(Target):
    """Unless a kind says otherwise, the answer is the one class with the highest sum."""

    weights: np.ndarray  # what missing each class costs
    decision: np.ndarray  # added to the logits before the answer is chosen
    min_recall: dict[str, float] = field(default_factory=dict)  # what the decision was set to reach

    @classmethod
    def unweighted(cls, classes: list[Any]) -> Self:
        return cls(classes, np.ones(len(classes)), np.zeros(len(classes)))

    @cached_property
    def names(self) -> list[str]:
        return list(map(str, self.classes))

    @property
    def objective(self) -> Objective:
        return Softmax(len(self.classes))

    def as_classification(self, needed_for: str) -> "Classification":
        return self

    def weighted(self, wanted: ClassWeight, training: Truth) -> Self:
        """The answer of least expected cost has the largest probability times weight."""
        weights = self._weights(wanted, training)
        return replace(self, weights=weights, decision=np.log(weights), min_recall={})

    def sizes(self, truth: Truth) -> np.ndarray:
        """How many rows each class has."""
        return np.bincount(truth.values[truth.is_known], minlength=len(self.classes))

    def decode(self, values: np.ndarray) -> list[Any]:
        return [self.classes[place] for place in values]

    def strata(self, truth: Truth) -> np.ndarray:
        return truth.codes

    def row_weights(self, truth: Truth) -> np.ndarray:
        return np.where(truth.is_known, self.weights[truth.values], 1)

    def fit_decision(self, held_out: Answers) -> Self:
        return replace(self, decision=np.log(self.weights), min_recall={})

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return filled(logits.shape, float, lambda part: softmax(logits[part]))

    def preferences(self, logits: np.ndarray) -> np.ndarray:
        """What the decision is added to."""
        return logits

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        def block(part: slice) -> np.ndarray:
            return (self.preferences(outputs[part]) + self.decision).argmax(axis=1)

        return filled((len(outputs),), int, block, outputs.shape[1])

    def leading_output(self, outputs: np.ndarray) -> int:
        return int((self.preferences(outputs) + self.decision).argmax())

    def margins(self, logits: np.ndarray, place: int) -> np.ndarray:
        """How far a class is ahead of its best rival, before its own part of the decision."""
        rivals = np.delete(self.decision, place)

        def block(part: slice) -> np.ndarray:
            preferred = self.preferences(logits[part])
            return preferred[:, place] - (np.delete(preferred, place, axis=1) + rivals).max(axis=1)

        return filled((len(logits),), float, block, logits.shape[1])

    def neutral_decision(self, place: int) -> float:
        """The class's part of the decision at which its threshold is a half."""
        return float(np.delete(self.decision, place).min())

    def limits_to_show(self, held_out: Answers) -> list[float]:
        """The log odds for which `decide` shows what a threshold would cost."""
        return [np.log(chance / (1 - chance)) for chance in _THRESHOLDS_SHOWN]

    def threshold_at(self, limit: float) -> float:
        return round(float(sigmoid(np.array(limit))), 12)

    def merits(self, answers: Answers) -> np.ndarray:
        return answers.truth.is_known & (answers.decisions == answers.truth.values)

    def found(self, answers: Answers) -> np.ndarray:
        """For each class, how many of its rows got it as their answer."""
        return self.sizes(answers.truth[self.merits(answers)])

    def weakest(self, answers: Answers) -> list[int]:
        """The places of the classes that have images, the most often missed first."""
        sizes = self.sizes(answers.truth)
        ranked = np.argsort(-self._miss_rates(answers), kind="stable")
        return ranked[sizes[ranked] > 0].tolist()

    def missed_most(self, answers: Answers) -> list[Any]:
        rates = self._miss_rates(answers)
        return [self.classes[n] for n in self.weakest(answers)[:3] if rates[n] > 1.2]

    def recall(self, answers: Answers, place: int) -> tuple[float | None, list[float] | None]:
        """Of one class, with its interval."""
        own = answers.take(self.objective.is_positive(answers.truth, place).values)
        return share(self.margins(own.outputs, place) + self.decision[place] > 0, own.groups)

    def names_of(self, label: Any) -> set[str]:
        """The classes or tags that a label or an answer names."""
        return set(map(str, names_in(label)))

    def wrongly_given(self, label: Any, answer: Any) -> set[str]:
        return self.names_of(answer) - self.names_of(label)

    def cost(self, label: Any, answer: Any) -> float:
        missed = self.names_of(label) - self.names_of(answer)
        return sum(self._weight_of.get(name, 1.0) for name in missed)

    @cached_property
    def _weight_of(self) -> dict[str, float]:
        return dict(zip(self.names, self.weights.tolist(), strict=True))

    def stored(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "class_weights": self.weights,
            "decision": self.decision,
            "min_recall": self.min_recall,
        }

    @classmethod
    def restored(cls, file: Contents) -> Self:
        classes = file["classes"]
        require(isinstance(classes, list), "its classes are wrong")
        require(2 <= len(set(classes)) == len(classes) <= limits.CLASSES, "its classes are wrong")
        require(set(map(type, classes)) <= {str, int, bool}, "its classes are wrong")
        weights = file.array("class_weights", FLOATS, len(classes))
        decision = file.array("decision", FLOATS, len(classes))
        wanted = {str(name): float(share) for name, share in file["min_recall"].items()}
        return cls(classes, weights, decision, wanted)

    def onnx(self, graph: Graph, outputs: str) -> dict[str, str]:
        sums = graph.op("Add", self._onnx_preferences(graph, outputs), self.decision)
        answer = self._onnx_answer(graph, sums)
        return self._onnx_scores(graph, outputs) | {"answer": answer, "logits": outputs}

    @abstractmethod
    def _onnx_scores(self, graph: Graph, logits: str) -> dict[str, str]: ...

    def _onnx_preferences(self, graph: Graph, logits: str) -> str:
        return logits

    def _onnx_answer(self, graph: Graph, sums: str) -> str:
        best = graph.op("ArgMax", sums, axis=1, keepdims=0)
        return graph.op("OneHot", best, len(self.classes), [0.0, 1.0])

    def _miss_rates(self, answers: Answers) -> np.ndarray:
        """Against the rate over all classes. One miss in one image does not make the worst rate."""
        sizes = self.sizes(answers.truth)
        misses = sizes - self.found(answers)
        usual = max(misses.sum(), 1e-9) / max(1, sizes.sum())
        return (misses + 2 * usual) / (sizes + 2) / usual

    def _weights(self, wanted: ClassWeight, training: Truth) -> np.ndarray:
        return class_weights(self.sizes(training).clip(1), self.names, wanted)
