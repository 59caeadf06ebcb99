"""What a model answered on labelled rows. Probabilities are kept only while they are few."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

UNRANKED = np.iinfo(np.int32).max  # a label that is none of the model's classes


@dataclass(frozen=True)
class ScoredRows(ABC):
    rows: np.ndarray
    guesses: np.ndarray  # as the target's `decide` gives them
    confidence: np.ndarray  # in the guess
    probabilities: np.ndarray  # with no columns if they were not kept

    @property
    @abstractmethod
    def right(self) -> np.ndarray:
        """Each row's part in the figure that compares models, which is their mean."""

    @property
    def is_mistake(self) -> np.ndarray:
        return ~self.right

    @abstractmethod
    def doubts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each row: whether its label is doubted, a better one, and the chance of each."""

    @abstractmethod
    def recalled(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place of each class or tag that a label names, and whether the answer did too."""

    @staticmethod
    def joined(parts: Sequence["ScoredRows"]) -> "ScoredRows":
        if not all(part.probabilities.shape[1] for part in parts):
            parts = [part.brief() for part in parts]
        names = [field.name for field in fields(parts[0])]
        return type(parts[0])(*(np.concatenate([getattr(p, n) for p in parts]) for n in names))

    def take(self, keep: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[keep] for field in fields(self)))

    def brief(self) -> "ScoredRows":
        return replace(self, probabilities=np.empty((len(self.rows), 0), np.float32))


@dataclass(frozen=True)
class ScoredClasses(ScoredRows):
    label_confidence: np.ndarray
    label_rank: np.ndarray  # from 0

    @classmethod
    def of(
        cls, rows: np.ndarray, probabilities: np.ndarray, truth: np.ndarray, decision: ArrayLike = 0
    ) -> Self:
        """`truth` follows `rows`, and holds places in the classes or else -1."""
        places = np.arange(probabilities.shape[1])
        each = np.arange(len(rows))
        known = truth >= 0
        merits = probabilities * np.exp(decision) if np.any(decision) else probabilities
        guesses, own = merits.argmax(axis=1), merits[each, truth, None]
        ahead = (merits > own) | ((merits == own) & (places < truth[:, None]))
        rank = np.where(known, ahead.sum(axis=1), UNRANKED)
        sure, of_label = probabilities[each, guesses], probabilities[each, truth] * known
        return cls(rows, guesses, sure, probabilities.astype(np.float32), of_label, rank)

    @property
    def right(self) -> np.ndarray:
        return self.label_rank == 0

    def doubts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        is_doubted = (self.confidence > self.label_confidence) & (self.label_rank != UNRANKED)
        return is_doubted, self.guesses, self.confidence, self.label_confidence

    def recalled(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return truth[truth >= 0], self.right[truth >= 0]
