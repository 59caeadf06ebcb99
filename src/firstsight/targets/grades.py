"""Classes with an order, such as a severity from 0 to 4. The answer is the expected grade's."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.data.label_names import folded
from firstsight.data.labels import GRADES, Labels
from firstsight.errors import FirstsightError
from firstsight.targets.answers import Answers, Truth
from firstsight.targets.class_scores import ClassScores, score_classes
from firstsight.targets.classes import Classes
from firstsight.targets.objectives import Softmax, softmax
from firstsight.targets.target import Prediction, Scores
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.statistics import interval_of_errors
from firstsight.utils.text import some_of

_SCALES = (
    "none|no|normal|healthy|absent trace|minimal|very.mild mild|slight|light moderate|medium "
    "severe|heavy very.severe|critical|extreme|proliferative",
    "none very.low low medium|mid|moderate high very.high",
    "very.poor poor|bad fair|average good very.good excellent",
    "0 i ii iii iv v vi vii viii ix x",
    " ".join("abcdefghijkl"),
)
_SHARPNESS = 4.0  # of the preference for a grade, by its squared steps from the expected one
_STRETCHES = np.linspace(0, 0.4, 9)


@dataclass(frozen=True)
class GradeScores(ClassScores):
    mean_absolute_error: float  # in the grades' own numbers
    error_interval: list[float]
    within_one: float
    kappa: float  # quadratic


@dataclass(frozen=True)
class OrderedSoftmax(Softmax):
    """A ridge is fitted to the grade's place, and gives a bell of scores around its answer."""

    has_order: ClassVar = True

    def ridge_targets(self, truth: Truth) -> np.ndarray:
        return truth.values[:, None]

    def from_ridge(self, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """score_k = -(k - the ridge's answer)² / 2, without the term that all grades share"""
        places = np.arange(self.width)
        return places[:, None] * coef, places * intercept - places**2 / 2


@dataclass(frozen=True, eq=False)
class Grades(Classes):
    """The classes are in their order."""

    kind: ClassVar = GRADES
    read_as: ClassVar = GRADES
    scores_type: ClassVar[type[Scores]] = GradeScores

    @classmethod
    def of(cls, labels: Labels) -> Self:
        names = list(set(labels.values))
        return cls.unweighted([names[n] for n in np.argsort(numbers_of(names))])

    @property
    def objective(self) -> OrderedSoftmax:
        return OrderedSoftmax(len(self.classes))

    def preferences(self, logits: np.ndarray) -> np.ndarray:
        places = np.arange(len(self.classes))
        return -_SHARPNESS * np.square(places - softmax(logits) @ places[:, None])

    def fit_decision(self, held_out: Answers) -> Self:
        """Expected grades crowd the middle, so the outer ones are favoured if kappa gains by it."""
        plain, truth = super().fit_decision(held_out), held_out.truth
        if not truth.is_known.any():
            return plain
        values, preferred = truth.values[truth.is_known], self.preferences(held_out.outputs)
        outwards = _SHARPNESS * np.square(np.arange(len(self.classes)) - values.mean())
        decisions = [plain.decision + stretch * outwards for stretch in _STRETCHES]
        kappas = [kappa(values, (preferred[truth.is_known] + d).argmax(axis=1)) for d in decisions]
        return replace(plain, decision=decisions[int(np.argmax(kappas - 0.03 * _STRETCHES))])

    def to_row(self, outputs: np.ndarray, top: int) -> Prediction:
        return super().to_row(outputs, top) | {"value": float(softmax(outputs) @ self._numbers)}

    def details(self, answers: Answers) -> dict[str, np.ndarray]:
        return super().details(answers) | {"value": softmax(answers.outputs) @ self._numbers}

    def cost(self, label: Any, answer: Any) -> float:
        """A miss costs more the more steps it is out by."""
        places = [self.names.index(str(n)) for n in (label, answer) if str(n) in self.names]
        return super().cost(label, answer) * max(1, int(np.ptp(places or [0])))

    def score(self, answers: Answers, labels: np.ndarray, method: str) -> Scores:
        scores = score_classes(self, answers, labels, method)
        numbers = numbers_of(scores.classes)
        places, row_of = (
            numbers.argsort().argsort(),
            {str(n): r for r, n in enumerate(scores.classes)},
        )
        truth, answered = np.array([row_of[str(label)] for label in labels]), answers.decisions
        errors = np.abs(numbers[truth] - numbers[answered])
        return GradeScores(
            **vars(scores),
            mean_absolute_error=float(errors.mean()),
            error_interval=interval_of_errors(errors, answers.groups),
            within_one=float(np.mean(np.abs(places[truth] - places[answered]) <= 1)),
            kappa=kappa(places[truth], places[answered]),
        )

    def _onnx_scores(self, graph: Graph, logits: str) -> dict[str, str]:
        scores = super()._onnx_scores(graph, logits)
        return scores | {"value": graph.op("MatMul", scores["probabilities"], self._numbers)}

    def _onnx_preferences(self, graph: Graph, logits: str) -> str:
        op, places = graph.op, np.arange(len(self.classes), dtype=float)
        steps = op("Sub", places, op("MatMul", op("Softmax", logits), places[:, None]))
        return op("Mul", op("Mul", steps, steps), -_SHARPNESS)

    @cached_property
    def _numbers(self) -> np.ndarray:
        return numbers_of(self.classes)


def numbers_of(grades: list[Any]) -> np.ndarray:
    """The number in each name, or else its place on a well-known scale of words."""
    names = [folded(str(grade)) for grade in grades]
    found = [re.search(r"((?<!\w)-)?\d+([.,]\d+)?", name) for name in names]
    numbers = [float(match[0].replace(",", ".")) for match in found if match]
    if len(set(numbers)) == len(names):
        return np.array(numbers)
    names = [re.sub(r"^(grade|stage|level|class)[ _-]", "", name) for name in names]
    for scale in _SCALES:
        steps = scale.split()
        places = [n for name in names for n, step in enumerate(steps) if re.fullmatch(step, name)]
        if len(set(places)) == len(names):
            return np.argsort(places).argsort().astype(float)
    raise FirstsightError(
        f"The order of the grades {some_of(sorted(map(str, grades)), 12)} is not known. Put a "
        "number in each name, as in “0 none” and “1 mild”, or use --target classes."
    )


def kappa(truth: np.ndarray, answers: np.ndarray) -> float:
    """1 - the mean squared difference, over that of answers dealt out by chance (Cohen, 1968)"""
    by_chance = truth.var() + answers.var() + (truth.mean() - answers.mean()) ** 2
    return float(1 - np.square(truth - answers).mean() / by_chance) if by_chance else 1.0
