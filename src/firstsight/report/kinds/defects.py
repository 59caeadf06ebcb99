"""Good, or defective."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from firstsight.record import Outcome, RunRecord
from firstsight.report import charts
from firstsight.report.formatting import Lines, between, recall_lines, weakest_classes
from firstsight.report.kinds.kind import Fix, Kind, Verdict
from firstsight.report.pictures import Evidence, Thumbnails
from firstsight.targets.answers import Answers
from firstsight.targets.defects import Defects, DefectScores
from firstsight.targets.target import Prediction, Target
from firstsight.utils.text import counted

_MAPS = 8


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

    def details(self, scores: DefectScores) -> Lines:
        return recall_lines(scores.per_class)

    def fixes(self, scores: DefectScores, record: Outcome) -> Iterator[Fix]:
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
        kinds = {
            "Missed": is_bad & ~is_alarm,
            "False alarms": ~is_bad & is_alarm,
            "Caught": is_bad & is_alarm,
        }
        maps = {}
        for title, is_one in kinds.items():
            places = np.flatnonzero(is_one)[np.argsort(-scores[is_one], kind="stable")]
            shown = places[:_MAPS]
            pictures = thumbnails.of_rows(answers.rows[shown].tolist())
            heats = thumbnails.heat_maps(answers.rows[shown])
            maps[title] = (
                len(places),
                list(zip(pictures, heats, scores[shown].tolist(), strict=True)),
            )
        plot = charts.score_plot(scores[~is_bad], scores[is_bad], target.threshold)
        return {"maps": maps, "scores": plot}

    def answer_in_words(self, row: Prediction) -> str:
        return f"{row['label']}, score {row['score']:.2f} (the threshold is {row['threshold']:.2f})"

    def columns(self, target: Target, top: int, may_decline: bool) -> list[str]:
        return ["label", "score"]
