"""Classes with an order."""

from typing import Any

from firstsight.record import Outcome
from firstsight.report.kinds.classes import ClassesKind
from firstsight.report.kinds.kind import Verdict
from firstsight.targets.target import Prediction, Target


class GradesKind(ClassesKind):
    def verdict(self, scores: Any, record: Outcome, noun: str = "image") -> Verdict:
        headline, context = super().verdict(scores, record, noun)
        low, high = scores.error_interval
        return Verdict(
            headline,
            f"{context} {scores.within_one:.1%} are within one grade. The mean error is "
            f"{scores.mean_absolute_error:.2f} ({low:.2f} to {high:.2f}), and the quadratic kappa "
            f"is {scores.kappa:.2f}.",
        )

    def answer_in_words(self, row: Prediction) -> str:
        words = super().answer_in_words(row)
        return words if "declined" in row else f"{words} (expected grade {row['value']:.2f})"

    def columns(self, target: Target, top: int, may_decline: bool) -> list[str]:
        return [*super().columns(target, top, may_decline), "value"]
