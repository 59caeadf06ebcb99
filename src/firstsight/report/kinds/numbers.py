"""A number for each image."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from firstsight.record import Outcome, RunRecord
from firstsight.report import number_charts
from firstsight.report.formatting import Lines
from firstsight.report.kinds.kind import Fix, Kind, Verdict
from firstsight.report.pictures import Evidence, Thumbnails
from firstsight.targets.answers import Answers
from firstsight.targets.numbers import NumberScores
from firstsight.targets.target import Prediction, Target
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.text import counted, with_unit

_WORST, _POINTS = 12, 1500


class NumbersKind(Kind):
    figure_name: ClassVar = "mean absolute error"
    merit_name: ClassVar = "The share of the median's error that is avoided"

    def figure(self, value: float) -> str:
        return with_unit(value)

    def data_in_words(self, run: RunRecord) -> str:
        return ", each with a number"

    def verdict(self, scores: NumberScores, record: Outcome, noun: str = "image") -> Verdict:
        def shown(value: float) -> str:
            return with_unit(value, scores.unit, like=scores.mean_absolute_error)

        low, high = map(shown, scores.interval)
        return Verdict(
            f"{shown(scores.figure)} {self.figure_name}, on {counted(scores.count, noun)}",
            f"The 95% interval is {low} to {high}. Always answering the median, "
            f"{shown(scores.median)}, would be out by {shown(scores.baseline_error)}. "
            f"R² is {scores.r2:.2f}.",
        )

    def details(self, scores: NumberScores) -> Lines:
        held = f"Each answer has a 90% interval. {scores.coverage:.0%} of them held the true value"
        if None not in scores.coverage_by_third:
            held += ": {:.0%} in the lowest third, {:.0%} in the middle and {:.0%} in the highest"
        yield "Intervals", held.format(*scores.coverage_by_third) + "."

    def fixes(self, scores: NumberScores, record: Outcome) -> Iterator[Fix]:
        left = scores.mean_absolute_error / (scores.baseline_error or 1)
        if left > 0.3 and record.features["kind"] in ("pixels", "hog", "edges"):
            yield Fix(left, "Leave out --features: the default sees objects, not pixels.")
        elif left > 0.7:
            advice = "The images say little of this number. Add images, or photos that show it."
            yield Fix(left / 4, advice)

    def sections(
        self, evidence: Evidence, answers: Answers, thumbnails: Thumbnails
    ) -> dict[str, Any]:
        truth, values = answers.truth.values, answers.decisions
        low, high = evidence.model.target.details(answers).values()
        worst = np.argsort(-np.abs(values - truth), kind="stable")[:_WORST]
        shown = fixed_sample(len(truth), _POINTS)
        columns = truth[shown], values[shown], low[shown], high[shown]
        return {
            "scatter": number_charts.predicted_against_true(*columns),
            "errors": number_charts.errors_by_value(*columns),
            "worst": list(
                zip(thumbnails.explained(answers.rows[worst]), values[worst].tolist(), strict=True)
            ),
        }

    def answer_in_words(self, row: Prediction) -> str:
        if "declined" in row:
            return row["declined"]
        low, high = row["interval"]
        like = 5 * (high - low) or None
        value = with_unit(row["value"], row.get("unit", ""), like)
        return f"{value} (90% interval {with_unit(low, '', like)} to {with_unit(high, '', like)})"

    def columns(self, target: Target, top: int, may_decline: bool) -> list[str]:
        return ["value", "low", "high"]

    def cells(self, row: Prediction) -> dict[str, Any]:
        return dict(zip(("low", "high"), row["interval"] or (None, None), strict=True))

    def counted_as(self, row: Prediction) -> list[str]:
        return ["answered"]
