"""What a model answered on labelled rows. Probabilities are kept only while they are few."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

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
    def of(
        cls, rows: np.ndarray, probabilities: np.ndarray, truth: np.ndarray, decision: ArrayLike = 0
    ) -> "ScoredRows":
        """`truth` follows `rows`, and holds places in the classes or else -1."""
        places, each, known = np.arange(probabilities.shape[1]), np.arange(len(rows)), truth >= 0
        merits = probabilities * np.exp(decision) if np.any(decision) else probabilities
        guesses, own = merits.argmax(axis=1), merits[each, truth, None]
        ahead = (merits > own) | ((merits == own) & (places < truth[:, None]))
        rank = np.where(known, ahead.sum(axis=1), UNRANKED)
        confidences = probabilities[each, guesses], probabilities[each, truth] * known
        return cls(rows, guesses, *confidences, rank, probabilities.astype(np.float32))

    @classmethod
    def joined(cls, parts: Sequence["ScoredRows"]) -> "ScoredRows":
        if not all(part.probabilities.shape[1] for part in parts):
            parts = [part.brief() for part in parts]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def brief(self) -> "ScoredRows":
        return replace(self, probabilities=np.empty((len(self.rows), 0), np.float32))
