"""A number for each image, with an interval that holds it nine times in ten."""

from dataclasses import astuple, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from firstsight.data.labels import NUMBERS, Labels
from firstsight.errors import FirstsightError
from firstsight.findings import warn
from firstsight.targets.answers import Answers, Doubt, Truth
from firstsight.targets.squares import FORMS, Squares
from firstsight.targets.target import Prediction, Scores, Target
from firstsight.utils.container import FLOATS, Contents, require
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.statistics import interval_of_errors, upper_limit
from firstsight.utils.text import with_unit

COVERAGE = 0.9
_STRATA, _FEWEST_IN_STRATUM = 10, 20
_NARROWEST = 0.25  # of the mean error, to which an interval's scale may fall


@dataclass(frozen=True)
class NumberScores(Scores):
    interval: list[float]
    mean_absolute_error: float
    baseline_error: float  # of always answering the training median
    median: float
    r2: float
    coverage: float  # the share of the labels that lie in their 90% intervals
    coverage_by_third: list[float | None]  # of the labels, from the lowest up
    unit: str

    @property
    def figure(self) -> float:
        return self.mean_absolute_error

    @property
    def uncertainty(self) -> float:
        return (self.interval[1] - self.interval[0]) / (2 * self.baseline_error or 1)

    @property
    def can_doubt_labels(self) -> bool:
        return self.mean_absolute_error < 0.9 * self.baseline_error

    def check(self) -> None:
        if self.mean_absolute_error >= 0.97 * self.baseline_error:
            message = "The model does no better than always answering the median."
            warn("at-chance", message, "Check that the number can be seen in the images.")


class Intervals(NamedTuple):
    """interval = value + [below, above] * scale, where the scale is a straight line in the value"""

    scale_at_lowest: float
    scale_at_highest: float
    below: float
    above: float


@dataclass(frozen=True, eq=False)
class Numbers(Target):
    """Its decision is which of the objective's forms to answer from, and the intervals."""

    kind: ClassVar = NUMBERS
    read_as: ClassVar = NUMBERS
    scores_type: ClassVar[type[Scores]] = NumberScores

    squares: Squares
    baseline_error: float  # of always answering the median, in training
    unit: str
    form: int
    intervals: Intervals

    @classmethod
    def of(cls, labels: Labels) -> Self:
        values = labels.values.astype(float)
        squares = Squares.of(values)
        baseline = np.abs(values.clip(squares.lowest, squares.highest) - squares.median).mean()
        reach = squares.highest - squares.lowest  # until held-out rows tell more
        intervals = Intervals(reach, reach, -1, 1)
        return cls([], squares, float(baseline) or 1.0, labels.unit, 0, intervals)

    @property
    def objective(self) -> Squares:
        return self.squares

    def encode(self, labels: np.ndarray) -> Truth:
        return Truth.from_codes(np.array(labels, float))

    def decode(self, values: np.ndarray) -> list[Any]:
        return values.tolist()

    def check_unit(self, unit: str) -> None:
        if unit and self.unit and unit.casefold() != self.unit.casefold():
            raise FirstsightError(f"These labels are in {unit}, and the model's in {self.unit}.")

    def parse(self, text: str) -> float:
        return float(text)

    def strata(self, truth: Truth) -> np.ndarray:
        """Ranges that hold about as many rows each."""
        known = truth.values[truth.is_known]
        count = int(np.clip(len(known) // _FEWEST_IN_STRATUM, 1, _STRATA))
        edges = np.quantile(known, np.arange(1, count) / count)
        return np.where(truth.is_known, np.searchsorted(edges, truth.values), -1)

    def fit_decision(self, held_out: Answers) -> Self:
        """The interval is conformal. Each end is missed one time in twenty, whatever the skew."""
        truth, squares = held_out.truth.values, self.squares
        answers = [squares.values_from(held_out.outputs, form) for form in range(len(FORMS))]
        form = int(np.abs(np.subtract(answers, truth)).mean(axis=1).argmin())
        values, errors = answers[form], truth - answers[form]

        sizes = np.minimum(np.abs(errors), np.quantile(np.abs(errors), 0.98))
        centred, least = values - values.mean(), 1e-9 * self.baseline_error
        slope = centred @ sizes / (centred @ centred + 3 * self.baseline_error**2)
        ends = sizes.mean() + slope * (np.array([squares.lowest, squares.highest]) - values.mean())
        scales = np.maximum(ends, _NARROWEST * sizes.mean() + least).tolist()
        scaled = errors / np.interp(values, [squares.lowest, squares.highest], scales)
        below, above = (
            sign * max(0, upper_limit(sign * scaled, held_out.group_count, (1 - COVERAGE) / 2))
            for sign in (-1, 1)
        )
        return replace(self, form=form, intervals=Intervals(scales[0], scales[1], below, above))

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return self.squares.values_from(outputs, self.form)

    def interval_for(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ends = self.squares.lowest, self.squares.highest
        scales = np.interp(values, ends, self.intervals[:2])
        low = np.maximum(values + self.intervals.below * scales, self._floor)
        return low, values + self.intervals.above * scales

    def leading_output(self, outputs: np.ndarray) -> int:
        return self.form

    def to_array(self, decisions: np.ndarray) -> np.ndarray:
        return decisions

    def to_row(self, outputs: np.ndarray, top: int) -> Prediction:
        value = self.decide(outputs)
        row = {"value": float(value), "interval": list(map(float, self.interval_for(value)))}
        return row | ({"unit": self.unit} if self.unit else {})

    def details(self, answers: Answers) -> dict[str, np.ndarray]:
        return dict(zip(("low", "high"), self.interval_for(answers.decisions), strict=True))

    def merits(self, answers: Answers) -> np.ndarray:
        """The share of the median's error that is avoided."""
        return 1 - np.abs(answers.decisions - answers.truth.values) / self.baseline_error

    def estimate(self, merits: np.ndarray, groups: np.ndarray) -> tuple[float, list[float]]:
        errors = (1 - merits) * self.baseline_error
        return float(errors.mean()), interval_of_errors(errors, groups)

    def gain_in_words(self, gain: float) -> str:
        return f"{with_unit(gain * self.baseline_error, self.unit)} in the mean error"

    def cost(self, label: Any, answer: Any) -> float:
        return abs(float(label) - float(answer))

    def are_alike(self, answer: Any, other: Any) -> bool:
        """Within a tenth of the interval's width."""
        low, high = self.interval_for(np.array(answer))
        return bool(abs(answer - other) <= (high - low) / 10)

    def is_mistake(self, label: Any, answer: Any) -> bool:
        low, high = self.interval_for(np.array(answer))
        return not low <= label <= high

    def score(self, answers: Answers, labels: np.ndarray, method: str) -> Scores:
        truth, errors = answers.truth.values, answers.decisions - answers.truth.values
        low, high = self.interval_for(answers.decisions)
        is_held = (low <= truth) & (truth <= high)
        thirds = np.array_split(np.argsort(truth, kind="stable"), 3)
        return NumberScores(
            method,
            len(truth),
            answers.group_count,
            interval_of_errors(np.abs(errors), answers.groups),
            mean_absolute_error=float(np.abs(errors).mean()),
            baseline_error=float(np.abs(truth - self.squares.median).mean()),
            median=self.squares.median,
            r2=float(1 - np.square(errors).mean() / truth.var()) if truth.var() else 0.0,
            coverage=float(is_held.mean()),
            coverage_by_third=[float(is_held[n].mean()) if len(n) else None for n in thirds],
            unit=self.unit,
        )

    def doubts(self, answers: Answers) -> list[Doubt]:
        """Labels so far outside their intervals that no sound one among these rows should be.

        One sound label in ten lies past an end. The tail is taken to fall as fast again.
        """
        values, truth = answers.decisions, answers.truth.values
        scales = np.interp(values, [self.squares.lowest, self.squares.highest], self.intervals[:2])
        reach = np.where(truth > values, self.intervals.above, -self.intervals.below) * scales
        lengths = np.abs(truth - values) / np.maximum(reach, 0.01 * self.baseline_error)
        chances = 1 / (1 + len(values) * (1 - COVERAGE) ** np.minimum(lengths, 100))
        return [
            Doubt(int(answers.rows[n]), float(values[n]), float(chances[n]), float(1 - chances[n]))
            for n in np.flatnonzero(chances > 0.5)
        ]

    def stored(self) -> dict[str, Any]:
        return {
            "quantiles": np.array(astuple(self.squares)[1:]),
            "baseline_error": self.baseline_error,
            "unit": self.unit,
            "decision": np.array([self.form, *self.intervals], float),
        }

    @classmethod
    def restored(cls, file: Contents) -> Self:
        squares = Squares(len(FORMS), *file.array("quantiles", FLOATS, 5).tolist())
        form, *intervals = file.array("decision", FLOATS, 5).tolist()
        require(form in range(len(FORMS)), "its decision is wrong")
        baseline, unit = float(file["baseline_error"]), str(file["unit"])
        return cls([], squares, baseline, unit, int(form), Intervals(*intervals))

    def onnx(self, graph: Graph, outputs: str) -> dict[str, str]:
        op, squares, (first, last, *ends) = graph.op, self.squares, self.intervals
        value = squares.onnx_values(graph, outputs, self.form)
        slope = (last - first) / (squares.highest - squares.lowest or 1)
        scale = op("Add", op("Mul", op("Sub", value, squares.lowest), slope), first)
        interval = op(
            "Max", op("Add", op("Mul", scale, np.array([ends], float)), value), self._floor
        )
        return {"value": value, "interval": interval, "logits": outputs}

    @property
    def _floor(self) -> float:
        """What was never negative in training is taken never to be."""
        return 0.0 if self.squares.lowest >= 0 else -1e30
