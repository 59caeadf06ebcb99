"""A model's answers on labelled images that it did not learn from."""

import shlex
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from firstsight.data.label_names import folded
from firstsight.data.labels import Labels
from firstsight.evaluation.metrics import Scores, encode, score
from firstsight.evaluation.scored_rows import ScoredRows
from firstsight.findings import CRITICAL, warn
from firstsight.model.model import Model
from firstsight.utils.arrays import blocks
from firstsight.utils.scratch import stacked
from firstsight.utils.text import some_of
from firstsight.utils.workers import distributed_map, worker_slots

PREDICTION_COLUMNS = ("path", "split", "label", "predicted", "confidence")
_PROBABILITIES_KEPT = 1 << 24
_LEAST_SKILL = 0.25  # of the way from chance to perfect


@dataclass(frozen=True)
class Assessment:
    answers: ScoredRows
    scores: Scores

    @classmethod
    def of(
        cls, answers: ScoredRows, labels: Labels, classes: list, groups: np.ndarray, method: str
    ) -> "Assessment":
        scores = score(answers, labels.values, classes, groups, method)
        _check_unseen(scores.classes[len(classes) :], classes)
        return cls(answers, scores)

    @property
    def can_doubt_labels(self) -> bool:
        """A model that is little better than chance disagrees with good labels too."""
        chance = 1 / max(2, sum(bool(row["count"]) for row in self.scores.per_class.values()))
        return self.scores.balanced_accuracy - chance > _LEAST_SKILL * (1 - chance)

    def check(self) -> None:
        """Balanced weights give up accuracy on purpose, so a model must fail by both measures."""
        scores = self.scores
        counts = {name: row["count"] for name, row in scores.per_class.items() if row["count"]}
        largest = max(counts, key=counts.__getitem__)
        share, chance = counts[largest] / scores.count, 1 / len(counts)
        if (
            share < 1
            and scores.accuracy <= share + 1e-9
            and scores.balanced_accuracy <= 1.1 * chance
        ):
            remedy = "--class-weight balanced, " * (share > 1.5 * chance)
            message = f"The model does no better than always answering {largest}."
            warn("at-chance", message, f"Try {remedy}other --features or more images.")


def _check_unseen(unseen: list[Any], classes: list[Any]) -> None:
    spelled = {folded(str(name)): name for name in classes}
    twins = {name: spelled[key] for name in unseen if (key := folded(str(name))) in spelled}
    if twins:
        pairs = some_of(f"{ours!r} is not the model's {theirs!r}" for ours, theirs in twins.items())
        merges = (f"--merge {shlex.quote(f'{ours}={theirs}')}" for ours, theirs in twins.items())
        message = f"A class is spelled in another way, so its images count as wrong: {pairs}."
        warn("misspelled-class", message, f"Rename it, or add {' '.join(merges)}.", CRITICAL)
    if others := some_of([name for name in unseen if name not in twins], 10):
        advice = "Add training images of it, or leave it out with --ignore-label."
        warn("unseen-class", f"No training images, so always counted as wrong: {others}.", advice)


def prediction_rows(
    held_out: list[ScoredRows], names: np.ndarray, labels: Labels, classes: list[Any]
) -> list[dict[str, Any]]:
    """In the order of the images. Of two answers for one image, the earlier stands."""
    if not held_out:
        return []
    answers = ScoredRows.joined([part.brief() for part in held_out])
    rows, first = np.unique(answers.rows, return_index=True)
    guesses = [classes[guess] for guess in answers.guesses[first]]
    columns = (
        names[rows],
        labels.splits[rows],
        labels.values[rows],
        guesses,
        answers.confidence[first].tolist(),
    )
    return [dict(zip(PREDICTION_COLUMNS, row, strict=True)) for row in zip(*columns, strict=True)]


def assess(
    model: Model, X: np.ndarray, rows: np.ndarray, labels: Labels, groups: np.ndarray
) -> Assessment:
    parts = [rows[part] for part in blocks(len(rows), 1, ceil(len(rows) / worker_slots()))]
    scores = stacked(list(distributed_map(partial(model.scores, X), parts)))
    truth = encode(labels.values[rows], model.classes)[0]
    answers = ScoredRows.from_scores(rows, scores, truth, model.calibration, _PROBABILITIES_KEPT)
    return Assessment.of(answers, labels, model.classes, groups, "test set")
