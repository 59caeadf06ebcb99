"""Several tags for each image. Each has a sigmoid, a calibration and a threshold of its own."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.data.labels import Labels, TagSet
from firstsight.findings import warn
from firstsight.linear.weights import ClassWeight
from firstsight.targets.answers import Answers, Doubt, Truth
from firstsight.targets.calibration import sigmoid
from firstsight.targets.classification import Classification
from firstsight.targets.objectives import Objective, Sigmoids
from firstsight.targets.tag_scores import TagScores, ranking, score_tags
from firstsight.targets.target import Prediction, Scores
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.onnx_graph import FLOAT, Graph
from firstsight.utils.text import some_of

_SAMPLE_SCORES = 1 << 19
_PRIOR_IMAGES = 10  # with so many images, a tag's own best F1 counts for half


@dataclass(frozen=True, eq=False)
class Tags(Classification):
    """A weight is what missing a tag costs, where giving it wrongly costs 1."""

    kind: ClassVar = "tags"
    read_as: ClassVar = "tags"
    scores_type: ClassVar[type[Scores]] = TagScores

    @classmethod
    def of(cls, labels: Labels) -> Self:
        tags = {tag for label in labels.values for tag in label.present}
        return cls.unweighted(sorted(tags, key=lambda t: (int(t) if t.isdecimal() else -1, t)))

    @property
    def objective(self) -> Objective:
        return Sigmoids(len(self.classes))

    @property
    def thresholds(self) -> np.ndarray:
        return sigmoid(-self.decision)

    def encode(self, labels: np.ndarray) -> Truth:
        place_of = {tag: place for place, tag in enumerate(self.classes)}
        shape = len(labels), len(place_of)
        values, is_known = np.zeros(shape, np.int8), np.ones(shape, bool)
        for row, label in enumerate(labels):
            values[row, [place_of[tag] for tag in label.present if tag in place_of]] = 1
            is_known[row, [place_of[tag] for tag in label.unknown if tag in place_of]] = False
        return Truth(values, is_known)

    def decode(self, values: np.ndarray) -> list[Any]:
        return [TagSet.of(self.classes[n] for n in np.flatnonzero(row)) for row in values]

    def parse(self, text: str) -> Any:
        return TagSet.of(text.split(";"))

    def sizes(self, truth: Truth) -> np.ndarray:
        return truth.values.sum(axis=0)

    def strata(self, truth: Truth) -> np.ndarray:
        """Each row's rarest tag, since the rare ones are those that chance shares out worst."""
        order = np.argsort(self.sizes(truth), kind="stable")
        has = truth.values[:, order] == 1
        return np.where(has.any(axis=1), order[has.argmax(axis=1)], len(order))

    def row_weights(self, truth: Truth) -> np.ndarray:
        return np.ones(len(truth))

    def fit_decision(self, held_out: Answers) -> Self:
        """For true probabilities, the best threshold is half the best F1 (Lipton et al., 2014).

        The best F1 of a few images is mostly luck, so it is drawn towards the F1 that the
        probabilities themselves lead us to expect. A tag that has a weight goes by that instead.
        """
        sample = fixed_sample(len(held_out.rows), _SAMPLE_SCORES // len(self.classes))
        logits, truth = held_out.outputs[sample], held_out.truth[sample]
        order = np.argsort(-np.where(truth.is_known, logits, -np.inf), axis=0, kind="stable")
        given = np.arange(1, len(truth) + 1)[:, None]

        def best_f1(has_tag: np.ndarray) -> np.ndarray:
            hits = np.cumsum(np.take_along_axis(has_tag, order, 0), axis=0)
            return (2 * hits / (given + hits[-1])).max(axis=0)

        seen, expected = best_f1(truth.values), best_f1(sigmoid(logits) * truth.is_known)
        trust = self.sizes(truth) / (self.sizes(truth) + _PRIOR_IMAGES)
        threshold = np.clip((trust * seen + (1 - trust) * expected) / 2, 0.02, 0.5)
        odds = np.where(self.weights == 1, (1 - threshold) / threshold, self.weights)
        return replace(self, decision=np.log(odds), min_recall={})

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits)

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return outputs + self.decision > 0

    def margins(self, logits: np.ndarray, place: int) -> np.ndarray:
        return logits[:, place]

    def neutral_decision(self, place: int) -> float:
        return 0.0

    def to_array(self, decisions: np.ndarray) -> np.ndarray:
        return decisions.astype(int)

    def pooled_frames(self, outputs: np.ndarray, is_scenery: np.ndarray) -> np.ndarray:
        """A clip has every tag that any frame has."""
        return outputs[~is_scenery].max(axis=0)

    def to_row(self, outputs: np.ndarray, top: int) -> Prediction:
        is_given = self.decide(outputs)
        labels = [self.classes[n] for n in np.argsort(-outputs, kind="stable") if is_given[n]]
        by_tag = dict(zip(self.classes, sigmoid(outputs).tolist(), strict=True))
        return {"labels": labels, "probabilities": by_tag}

    def details(self, answers: Answers) -> dict[str, np.ndarray]:
        """A row's confidence is that of its least sure tag."""
        chances = sigmoid(answers.outputs)
        return {"confidence": np.where(answers.decisions, chances, 1 - chances).min(axis=1)}

    def merits(self, answers: Answers) -> np.ndarray:
        return ranking(answers).pseudo_values

    def found(self, answers: Answers) -> np.ndarray:
        return (answers.truth.values * answers.decisions).sum(axis=0)

    def wrongly_given(self, label: Any, answer: Any) -> set[str]:
        return super().wrongly_given(label, answer) - label.unknown

    def cost(self, label: Any, answer: Any) -> float:
        return super().cost(label, answer) + len(self.wrongly_given(label, answer))

    def score(self, answers: Answers, labels: np.ndarray, method: str) -> Scores:
        if unseen := {tag for label in labels for tag in label.present} - {*self.classes}:
            names = some_of(sorted(unseen), 10)
            message = f"These tags have no training images, so they are not scored: {names}."
            warn("unseen-class", message, "Add training images of them.")
        return score_tags(answers, self.classes, self.thresholds, method)

    def doubts(self, answers: Answers) -> list[Doubt]:
        """In each row, the one tag that is likeliest to be wrong or forgotten is turned over."""
        truth = answers.truth
        against = truth.is_known * np.abs(truth.values - sigmoid(answers.outputs))
        doubts = []
        for n in np.flatnonzero(against.max(axis=1) > 0.5):
            better, worst = truth.values[n].copy(), against[n].argmax()
            better[worst] = 1 - better[worst]
            chance = float(against[n, worst])
            doubts.append(
                Doubt(int(answers.rows[n]), self.decode(better[None])[0], chance, 1 - chance)
            )
        return doubts

    def _onnx_scores(self, graph: Graph, logits: str) -> dict[str, str]:
        return {"probabilities": graph.op("Sigmoid", logits)}

    def _onnx_answer(self, graph: Graph, sums: str) -> str:
        return graph.op("Cast", graph.op("Greater", sums, 0.0), to=FLOAT)

    def _weights(self, wanted: ClassWeight, training: Truth) -> np.ndarray:
        if wanted != "balanced":
            return super()._weights(wanted, training)
        sizes = self.sizes(training)
        return (training.is_known.sum(axis=0) - sizes + 1) / sizes.clip(1)
