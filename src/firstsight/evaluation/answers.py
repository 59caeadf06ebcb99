"""What a model answered on labelled rows: four numbers for each, however many classes there are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firstsight.model.calibration import Calibration
from firstsight.utils.arrays import blocks

UNRANKED = np.iinfo(np.int32).max  # a label that is none of the model's classes


@dataclass(frozen=True)
class Answers:
    rows: np.ndarray
    guesses: np.ndarray  # places in the classes
    confidence: np.ndarray  # in the guess
    label_confidence: np.ndarray
    label_rank: np.ndarray  # from 0

    @property
    def right(self) -> np.ndarray:
        return self.label_rank == 0

    @classmethod
    def of(cls, rows: np.ndarray, probabilities: np.ndarray, truth: np.ndarray) -> "Answers":
        """`truth` follows `rows`, and holds places in the classes or else any other number."""
        places, each = np.arange(probabilities.shape[1]), np.arange(len(rows))
        known, guesses = (truth >= 0) & (truth < len(places)), probabilities.argmax(axis=1)
        given = probabilities[each, np.where(known, truth, 0), None]
        ahead = (probabilities > given) | ((probabilities == given) & (places < truth[:, None]))
        rank = np.where(known, ahead.sum(axis=1), UNRANKED)
        return cls(rows, guesses, probabilities[each, guesses], given[:, 0] * known, rank)

    @classmethod
    def from_scores(
        cls, rows: np.ndarray, scores: np.ndarray, truth: np.ndarray, calibration: Calibration
    ) -> "Answers":
        parts = blocks(*scores.shape)
        return cls.joined([cls.of(rows[p], calibration(scores[p]), truth[p]) for p in parts])

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))
