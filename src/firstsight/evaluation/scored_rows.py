"""What a model answered on labelled rows. Probabilities are kept only while they are few."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from firstsight.model.calibration import Calibration
from firstsight.utils.arrays import blocks

UNRANKED = np.iinfo(np.int32).max  # a label that is none of the model's classes


@dataclass(frozen=True)
class ScoredRows:
    rows: np.ndarray
    guesses: np.ndarray  # places in the classes
    confidence: np.ndarray  # in the guess
    label_confidence: np.ndarray
    label_rank: np.ndarray  # from 0
    probabilities: np.ndarray  # with no columns if they were not kept

    @property
    def right(self) -> np.ndarray:
        return self.label_rank == 0

    @classmethod
    def of(cls, rows: np.ndarray, probabilities: np.ndarray, truth: np.ndarray) -> "ScoredRows":
        """`truth` follows `rows`, and holds places in the classes or else any other number."""
        places, each = np.arange(probabilities.shape[1]), np.arange(len(rows))
        known, guesses = (truth >= 0) & (truth < len(places)), probabilities.argmax(axis=1)
        given = probabilities[each, np.where(known, truth, 0), None]
        ahead = (probabilities > given) | ((probabilities == given) & (places < truth[:, None]))
        rank = np.where(known, ahead.sum(axis=1), UNRANKED)
        confidence, kept = probabilities[each, guesses], probabilities.astype(np.float32)
        return cls(rows, guesses, confidence, given[:, 0] * known, rank, kept)

    @classmethod
    def from_scores(
        cls,
        rows: np.ndarray,
        scores: np.ndarray,
        truth: np.ndarray,
        calibration: Calibration,
        most_kept: int = 1 << 18,
    ) -> "ScoredRows":
        parts = (cls.of(rows[p], calibration(scores[p]), truth[p]) for p in blocks(*scores.shape))
        return cls.joined([p if scores.size <= most_kept else p.brief() for p in parts])

    @classmethod
    def joined(cls, parts: Sequence["ScoredRows"]) -> "ScoredRows":
        if not all(part.probabilities.shape[1] for part in parts):
            parts = [part.brief() for part in parts]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def brief(self) -> "ScoredRows":
        return replace(self, probabilities=np.empty((len(self.rows), 0), np.float32))
