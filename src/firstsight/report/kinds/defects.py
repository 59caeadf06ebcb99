"""Good, or defective."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from firstsight.evaluation.results import Results
from firstsight.report import charts
from firstsight.report.formatting import Lines, Record, between, recall_lines, weakest_classes
from firstsight.report.pictures import Thumbnails
from firstsight.targets.defects import Defects
from firstsight.targets.scored_rows import ScoredRows
from firstsight.utils.text import counted

FIGURE = "AUROC"
_MAPS = 8


def verdict(scores: Record) -> tuple[str, str]:
    alarms = "No good image was tested, so false alarms are unknown."
    if scores["good"]:
        share = scores["false_alarms"]
        ends = between(scores["false_alarms_interval"])
        alarms = f"False alarms: {share:.1%} of {counted(scores['good'], 'good image')} ({ends})."
    if not scores["defective"]:
        return "Recall is unknown: no defects were given, to see how many it catches", alarms
    ranking = ""
    if (auroc := scores["auroc"]) is not None:
        ranking = f" AUROC is {auroc:.3f}, where 1 ranks every defect above every good image."
    return (
        f"{scores['recall']:.1%} caught, of {counted(scores['defective'], 'defect')}",
        f"The 95% interval is {between(scores['recall_interval'])}. {alarms}{ranking}",
    )


def details(scores: Record) -> Lines:
    return recall_lines(scores)


def fixes(record: Record, scores: Record) -> Iterator[tuple[float, str]]:
    if not scores["defective"]:
        good = record["classes"][0]
        layout = f"Put new images in DIR/{good} and DIR/defect"
        yield 1, f"Test it on a few defects. {layout}, and run: firstsight evaluate RUN DIR"
    elif (weakest := weakest_classes(scores)[0])[1]["recall"] < 1:
        advice = "Try a larger --size if they are small, or allow more --false-alarms."
        yield 1 - scores["recall"], f"It misses some of “{weakest[0]}”. {advice}"


def sections(result: Results, answers: ScoredRows, thumbnails: Thumbnails) -> dict[str, Any]:
    target, scores, is_alarm = result.model.target, answers.confidence, answers.guesses == 1
    assert isinstance(target, Defects)
    is_bad = target.encode(result.data.labels.values[answers.rows]) == 1
    maps = {}
    kinds = {
        "Missed": is_bad & ~is_alarm,
        "False alarms": ~is_bad & is_alarm,
        "Caught": is_bad & is_alarm,
    }
    for title, is_one in kinds.items():
        places = np.flatnonzero(is_one)[np.argsort(-scores[is_one], kind="stable")]
        shown = places[
            np.unique(np.linspace(0, len(places) - 1, min(_MAPS, len(places))).astype(int))
        ]
        rows = answers.rows[shown]
        pictures = thumbnails.of_examples(rows.tolist())
        heats = thumbnails.heat_maps(rows)
        maps[title] = len(places), list(zip(pictures, heats, scores[shown].tolist(), strict=True))
    return {
        "maps": maps,
        "scores": charts.score_plot(scores[~is_bad], scores[is_bad], target.threshold),
    }
