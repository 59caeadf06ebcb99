"""A model's answers on labelled images that it did not learn from."""

from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from firstsight.data.dataset import some_of
from firstsight.data.labels import Labels
from firstsight.evaluation.answers import Answers
from firstsight.evaluation.metrics import Scores, encode, score
from firstsight.findings import warn
from firstsight.model.model import Model
from firstsight.utils.arrays import blocks
from firstsight.utils.scratch import stacked
from firstsight.utils.workers import distributed_map, worker_slots

PREDICTION_COLUMNS = ("path", "split", "label", "predicted", "confidence")


@dataclass(frozen=True)
class Assessment:
    answers: Answers
    scores: Scores

    @classmethod
    def of(
        cls, answers: Answers, labels: Labels, classes: list, groups: np.ndarray, method: str
    ) -> "Assessment":
        scores = score(answers, labels.values, classes, groups, method)
        if unseen := some_of(scores.classes[len(classes) :], 10):
            warn("unseen-class", f"No training images, so always counted as wrong: {unseen}.")
        return cls(answers, scores)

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


def prediction_rows(
    held_out: list[Answers], names: np.ndarray, labels: Labels, classes: list[Any]
) -> list[dict[str, Any]]:
    """In the order of the images. Of two answers for one image, the earlier stands."""
    if not held_out:
        return []
    answers = Answers.joined(held_out)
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
    answers = Answers.from_scores(rows, scores, truth, model.calibration)
    return Assessment.of(answers, labels, model.classes, groups, "test set")
