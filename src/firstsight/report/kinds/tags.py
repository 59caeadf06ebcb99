"""Several tags for each image."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from firstsight.data.labels import TagSet
from firstsight.record import Outcome
from firstsight.report import charts
from firstsight.report.formatting import Lines, aligned, between, under
from firstsight.report.galleries import Entry, Gallery
from firstsight.report.kinds.kind import Fix, Kind, Verdict
from firstsight.report.pictures import Evidence, Thumbnails
from firstsight.targets.answers import Answers
from firstsight.targets.calibration import sigmoid
from firstsight.targets.tag_scores import TagRow, TagScores, ranking
from firstsight.targets.target import Prediction, Target
from firstsight.utils.text import counted

_SHOWN, _DRAWN, _MOST_DRAWN, _NAMED = 10, 240, 6, 20
_FEWEST_TO_JUDGE = 3  # images with a tag, for it to be called weak


class TagsKind(Kind):
    figure_name: ClassVar = "mean average precision"

    def verdict(self, scores: TagScores, record: Outcome, noun: str = "image") -> Verdict:
        return Verdict(
            f"{scores.figure:.1%} {self.figure_name}, on {counted(scores.count, noun)}",
            "That is how well each tag's images are ranked first. The 95% interval is "
            f"{between(scores.interval)}, and chance gets {scores.chance:.1%}. F1 is "
            f"{scores.macro_f1:.1%} for the average tag (macro), and {scores.micro_f1:.1%} over "
            "all (micro).",
        )

    def by_weakness(self, scores: TagScores) -> list[tuple[str, TagRow]]:
        """Tags with too few images to judge come last."""

        def rank(row: TagRow) -> tuple[bool, bool, float]:
            return not row["count"], row["count"] < _FEWEST_TO_JUDGE, row["average_precision"] or 0

        return sorted(scores.per_class.items(), key=lambda pair: rank(pair[1]))

    def weakest(self, scores: TagScores) -> tuple[str, TagRow] | None:
        tag, row = self.by_weakness(scores)[0]
        return (tag, row) if row["count"] >= _FEWEST_TO_JUDGE else None

    def details(self, scores: TagScores) -> Lines:
        def in_words(row: TagRow) -> str:
            if not row["count"]:
                return "not tested"
            precision = row["precision"]
            right = "never given" if precision is None else f"{precision:.1%} right when given"
            return f"found in {row['recall']:6.1%} of {row['count']:<5,} {right}"

        ranked = self.by_weakness(scores)
        rows = [(tag, in_words(row)) for tag, row in ranked[:_SHOWN]]
        return under("Weakest" if len(ranked) > _SHOWN else "Tags", aligned(rows))

    def fixes(self, scores: TagScores, record: Outcome) -> Iterator[Fix]:
        if weakest := self.weakest(scores):
            tag, row = weakest
            if stake := (1 - (row["average_precision"] or 0)) / len(scores.per_class):
                yield Fix(stake, f"Add varied images of “{tag}”, and check its tags.")

    def sections(
        self, evidence: Evidence, answers: Answers, thumbnails: Thumbnails
    ) -> dict[str, Any]:
        """The pictures are spent on the weakest tags."""
        tags, truth, chances = evidence.model.classes, answers.truth, sigmoid(answers.outputs)
        is_wrong = truth.is_known & (answers.decisions != truth.values)
        too_few = truth.values.sum(axis=0) < _FEWEST_TO_JUDGE
        pictures_left = _DRAWN

        def gallery(place: int, has_tag: bool) -> Gallery:
            """The most surely wrong come first."""
            nonlocal pictures_left
            wrong = np.flatnonzero(is_wrong[:, place] & (truth.values[:, place] == has_tag))
            order = np.argsort(chances[wrong, place] * (1 if has_tag else -1), kind="stable")
            shown = wrong[order[:_NAMED]]
            drawn = min(_MOST_DRAWN, len(shown), pictures_left)
            pictures_left -= drawn
            pictures = thumbnails.of_rows(answers.rows[shown].tolist(), drawn)
            entries = list(map(Entry, pictures, [tags[place]] * len(shown), chances[shown, place]))
            return Gallery(entries[:drawn], entries[drawn:], len(wrong))

        weakest_first = np.lexsort((ranking(answers).average_precisions, too_few))
        return {
            "wrong": {str(tags[n]): (gallery(n, True), gallery(n, False)) for n in weakest_first},
            "calibration": charts.calibration_plot(
                chances[truth.is_known], truth.values[truth.is_known]
            ),
        }

    def doubted_tags(self, suspects: Gallery) -> dict[str, Gallery]:
        """The suspects, each with the one tag in doubt as its guess, parted by what is amiss."""
        found: dict[str, list[Entry]] = {"forgotten": [], "wrong": []}
        for entry in [*suspects.drawn, *suspects.named]:
            given = TagSet.of(str(entry.picture.label).split(";")).present
            better = TagSet.of(str(entry.guess).split(";")).present
            how = "forgotten" if better - given else "wrong"
            found[how].append(entry._replace(guess=";".join(sorted(given ^ better))))
        return {
            how: Gallery(
                [entry for entry in own if entry.picture.uri],
                [entry for entry in own if not entry.picture.uri],
                len(own),
            )
            for how, own in found.items()
        }

    def answer_in_words(self, row: Prediction) -> str:
        if "declined" in row:
            return row["declined"]
        chances = row["probabilities"]
        return ", ".join(f"{tag} {chances[tag]:.1%}" for tag in row["labels"]) or "no tags"

    def columns(self, target: Target, top: int, may_decline: bool) -> list[str]:
        return ["labels", *(f"confidence_{tag}" for tag in target.classes)]

    def cells(self, row: Prediction) -> dict[str, Any]:
        chances = {f"confidence_{tag}": p for tag, p in row["probabilities"].items()}
        return chances | {"labels": ";".join(row["labels"] or ())}

    def counted_as(self, row: Prediction) -> list[str]:
        return row["labels"] or ["no tags"]
