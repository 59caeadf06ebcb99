"""Several tags for each image."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from firstsight.evaluation.results import Results
from firstsight.report import charts
from firstsight.report.formatting import Lines, Record, aligned, between, under
from firstsight.report.galleries import Gallery
from firstsight.report.pictures import Thumbnails
from firstsight.targets.scored_rows import ScoredRows
from firstsight.targets.tag_scores import ScoredTags
from firstsight.utils.text import counted

FIGURE = "mean average precision"
_SHOWN, _DRAWN, _MOST_DRAWN, _NAMED = 10, 240, 6, 20


def verdict(scores: Record) -> tuple[str, str]:
    f1 = "F1 is {macro_f1:.1%} for the average tag (macro), and {micro_f1:.1%} over all (micro)."
    ends, chance = between(scores["interval"]), scores["chance"]
    return (
        f"{scores['mean_average_precision']:.1%} {FIGURE}, on {counted(scores['count'], 'image')}",
        f"That is how well each tag's images are ranked first. The 95% interval is {ends}, and "
        f"chance gets {chance:.1%}. {f1.format_map(scores)}",
    )


def by_weakness(scores: Record) -> list[tuple[str, Record]]:
    rows = scores["per_class"].items()
    return sorted(rows, key=lambda row: row[1]["average_precision"] if row[1]["count"] else 2)


def details(scores: Record) -> Lines:
    def in_words(row: Record) -> str:
        precision = row["precision"]
        right = "never given" if precision is None else f"{precision:.1%} right when given"
        return f"found in {row['recall']:6.1%} of {row['count']:<5,} {right}"

    ranked = by_weakness(scores)
    rows = [(tag, in_words(row) if row["count"] else "not tested") for tag, row in ranked[:_SHOWN]]
    return under("Weakest" if len(ranked) > _SHOWN else "Tags", aligned(rows))


def fixes(record: Record, scores: Record) -> Iterator[tuple[float, str]]:
    judged = [(tag, row) for tag, row in by_weakness(scores) if row["count"] >= 3]
    if judged and (errors := 1 - judged[0][1]["average_precision"]):
        yield errors / len(judged), f"Add varied images of “{judged[0][0]}”, and check its tags."


def sections(result: Results, answers: ScoredRows, thumbnails: Thumbnails) -> dict[str, Any]:
    assert isinstance(answers, ScoredTags)
    tags, known = result.model.classes, answers.truth >= 0
    drawn = min(_MOST_DRAWN, _DRAWN // (2 * len(tags)))

    def gallery(place: int, tick: int) -> Gallery:
        """Those with that truth and the other answer, the most surely wrong first."""
        chances = answers.probabilities[:, place]
        wrong = np.flatnonzero(
            (answers.truth[:, place] == tick) & (answers.guesses[:, place] != tick)
        )
        shown = wrong[np.argsort(np.abs(chances[wrong] - 1 + tick), kind="stable")][:_NAMED]
        pictures = thumbnails.of_examples(answers.rows[shown].tolist(), drawn)
        entries = [
            (one, tags[place], float(chances[n])) for one, n in zip(pictures, shown, strict=True)
        ]
        return Gallery(entries[:drawn], entries[drawn:], len(wrong))

    return {
        "wrong": {str(tag): (gallery(n, 1), gallery(n, 0)) for n, tag in enumerate(tags)},
        "calibration": charts.calibration_plot(answers.probabilities[known], answers.truth[known]),
    }
