"""A model's answers on labelled images that it did not learn from."""

from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from firstsight.evaluation.leaks import are_enough
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.targets.scored_rows import ScoredRows
from firstsight.targets.target import Scores, Target
from firstsight.utils.arrays import blocks
from firstsight.utils.scratch import stacked
from firstsight.utils.workers import distributed_map, worker_slots


@dataclass(frozen=True)
class Assessment:
    answers: ScoredRows
    scores: Scores

    @classmethod
    def of(
        cls, answers: ScoredRows, data: LabelledImages, target: Target, method: str
    ) -> "Assessment":
        scores = target.scores_of(answers, data.labels.values, data.groups, method)
        return cls(answers, scores)

    def without(
        self, is_spoiled: np.ndarray, data: LabelledImages, target: Target
    ) -> tuple["Assessment | None", "Assessment | None"]:
        """The headline if enough images are left for one, and the figure on all if it differs."""
        if (is_clean := ~is_spoiled[self.answers.rows]).all():
            return self, None
        clean, method = self.answers.take(is_clean), self.scores.method
        return Assessment.of(clean, data, target, method) if are_enough(is_clean) else None, self


def prediction_columns(target: Target) -> tuple[str, ...]:
    return "path", "split", "label", "predicted", target.sureness


def prediction_rows(
    held_out: list[ScoredRows], data: LabelledImages, target: Target
) -> list[dict[str, Any]]:
    """In the order of the images. Of two answers for one image, the earlier stands."""
    if not held_out:
        return []
    answers = ScoredRows.joined([part.brief() for part in held_out])
    rows, first = np.unique(answers.rows, return_index=True)
    guesses = target.named(answers.guesses[first])
    headings = prediction_columns(target)
    known = data.images.names, data.labels.splits, data.labels.values
    columns = *(column[rows] for column in known), guesses, answers.confidence[first].tolist()
    return [dict(zip(headings, row, strict=True)) for row in zip(*columns, strict=True)]


def assess(model: Model, data: LabelledImages, rows: np.ndarray) -> Assessment:
    X, target = data.images.features(model.extractor), model.target
    parts = [rows[part] for part in blocks(len(rows), 1, ceil(len(rows) / worker_slots()))]
    scores = stacked(list(distributed_map(partial(model.scores, X), parts)))
    answers = target.scored(rows, scores, target.encode(data.labels.values[rows]))
    return Assessment.of(answers, data, target, "test set")
