"""Good, or defective."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from firstsight.record import Outcome, RunRecord
from firstsight.report import charts
from firstsight.report.formatting import Lines, between, recall_lines, weakest_classes
from firstsight.report.kinds.kind import Fix, Kind, Verdict
from firstsight.report.pictures import Evidence, Mapped, Picture, Thumbnails
from firstsight.targets.answers import Answers
from firstsight.targets.defects import FALSE_ALARMS, Defects, DefectScores
from firstsight.targets.target import Prediction, Target
from firstsight.utils.text import counted

_DRAWN, _NAMED = 12, 5000  # of each outcome
_MOST_FLAGGED = 0.5  # of the good images. From there on, to catch the defects means little.


class Scored(NamedTuple):
    """The images with one outcome, the worst first."""

    order: str  # in words
    total: int
    drawn: list[tuple[Mapped, float]]
    named: list[tuple[Picture, float]]


class DefectsKind(Kind):
    figure_name: ClassVar = "AUROC"
    next_flags: ClassVar = ("--heatmaps", "maps/")

    def figure(self, value: float) -> str:
        return f"{value:.3f}"

    def data_in_words(self, run: RunRecord) -> str:
        return ""

    def verdict(self, scores: DefectScores, record: Outcome, noun: str = "image") -> Verdict:
        alarms = "No good image was tested, so false alarms are unknown."
        if scores.false_alarms_interval:
            good, ends = counted(scores.good, f"good {noun}"), between(scores.false_alarms_interval)
            alarms = f"False alarms: {scores.false_alarms:.1%} of {good} ({ends})."
        if _has_too_many_alarms(scores, record):
            return self._alarms_first(scores, record, noun)
        if not scores.recall_interval:
            return Verdict("Recall is unknown: no defects were given to test it on", alarms)
        context = f"The 95% interval is {between(scores.recall_interval)}. {alarms}"
        if scores.auroc is not None:
            context += (
                f" AUROC is {scores.auroc:.3f}, where 1 ranks every defect above every good image."
            )
        return Verdict(
            f"{scores.recall:.1%} caught, of {counted(scores.defective, 'defect')}", context
        )

    def _alarms_first(self, scores: DefectScores, record: Outcome, noun: str) -> Verdict:
        assert scores.false_alarms_interval
        context = f"The 95% interval is {between(scores.false_alarms_interval)}."
        if isinstance(record, RunRecord) and record.detection:
            context += f" The threshold was set for {100 * record.detection.false_alarms:.3g}%."
        if scores.recall_interval:
            defects, ends = counted(scores.defective, "defect"), between(scores.recall_interval)
            context += f" It caught {scores.recall:.1%} of {defects} ({ends})."
        else:
            context += " No defects were given to test it on."
        if scores.auroc is not None:
            context += f" AUROC is {scores.auroc:.3f}."
        good = counted(scores.good, f"good {noun}")
        return Verdict(f"{scores.false_alarms:.1%} false alarms, on {good}", context)

    def details(self, scores: DefectScores) -> Lines:
        return recall_lines(scores.per_class)

    def fixes(self, scores: DefectScores, record: Outcome) -> Iterator[Fix]:
        if _has_too_many_alarms(scores, record):
            advice = "Review the false alarms with `firstsight label --model`, and train on them."
            yield Fix(1 + (scores.false_alarms or 0), f"Many good images raise an alarm. {advice}")
        if scores.recall is None:
            layout = "Put new images in a folder of good ones and a folder of defects, both in DIR"
            yield Fix(
                1, f"Test it on a few defects. {layout}, and run: firstsight evaluate RUN DIR"
            )
        elif scores.recall < 1:
            name, _ = weakest_classes(scores.per_class)[0]
            advice = "Try a larger --size if they are small, or allow more --false-alarms."
            yield Fix(1 - scores.recall, f"It misses some of “{name}”. {advice}")

    def sections(
        self, evidence: Evidence, answers: Answers, thumbnails: Thumbnails
    ) -> dict[str, Any]:
        target, scores = evidence.model.target, Defects.scores_of(answers.outputs)
        assert isinstance(target, Defects)
        is_bad, is_alarm = answers.truth.values == 1, answers.decisions == 1

        def scored(is_one: np.ndarray, is_highest_first: bool) -> Scored:
            order = np.argsort(
                -scores[is_one] if is_highest_first else scores[is_one], kind="stable"
            )
            places = np.flatnonzero(is_one)[order[:_NAMED]]
            rows, own = answers.rows[places].tolist(), scores[places].tolist()
            return Scored(
                "the highest score first" if is_highest_first else "the lowest score first",
                int(is_one.sum()),
                list(zip(map(thumbnails.mapped, rows[:_DRAWN]), own, strict=False)),
                list(zip(thumbnails.of_rows(rows[_DRAWN:], 0), own[_DRAWN:], strict=True)),
            )

        maps = {
            "Missed": scored(is_bad & ~is_alarm, is_highest_first=False),
            "False alarms": scored(~is_bad & is_alarm, is_highest_first=True),
            "Caught": scored(is_bad & is_alarm, is_highest_first=True),
        }
        plot = charts.score_plot(scores[~is_bad], scores[is_bad], target.threshold)
        return {"maps": maps, "scores": plot}

    def answer_in_words(self, row: Prediction) -> str:
        return f"{row['label']}, score {row['score']:.2f} (the threshold is {row['threshold']:.2f})"

    def columns(self, target: Target, top: int, may_decline: bool) -> list[str]:
        return ["label", "score"]


def _has_too_many_alarms(scores: DefectScores, record: Outcome) -> bool:
    """An evaluation does not record what was promised, so it goes by the usual promise."""
    if not scores.false_alarms_interval or scores.false_alarms is None:
        return False
    if scores.false_alarms >= _MOST_FLAGGED:
        return True
    if isinstance(record, RunRecord):
        return record.broken_promise is not None
    return scores.false_alarms_interval[0] > FALSE_ALARMS
