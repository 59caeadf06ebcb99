"""Labels as numbers, and a model's answers on labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from firstsight.utils.scratch import stacked, taken


@dataclass(frozen=True)
class Truth:
    """Labels as a target encodes them. A value means nothing where `is_known` is false."""

    values: np.ndarray
    is_known: np.ndarray  # of the same shape, so a tag can be unknown while others are known

    @classmethod
    def from_codes(cls, codes: np.ndarray) -> "Truth":
        is_known = ~np.isnan(codes) if codes.dtype.kind == "f" else codes >= 0
        return cls(np.where(is_known, codes, 0), is_known)

    @classmethod
    def joined(cls, parts: Sequence["Truth"]) -> "Truth":
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.concatenate([part.is_known for part in parts]))

    @property
    def codes(self) -> np.ndarray:
        """One array, as files and the estimators take it. Unknown is -1, or NaN among floats."""
        return np.where(self.is_known, self.values, np.nan if self.values.dtype.kind == "f" else -1)

    @property
    def labelled_rows(self) -> np.ndarray:
        """The rows of which anything is known."""
        return np.flatnonzero(self.is_known.reshape(len(self), -1).any(axis=1))

    def erased(self, rows: np.ndarray) -> "Truth":
        values, is_known = self.values.copy(), self.is_known.copy()
        values[rows], is_known[rows] = 0, False
        return Truth(values, is_known)

    def __getitem__(self, index: Any) -> "Truth":
        return Truth(self.values[index], self.is_known[index])

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Answers:
    """What a model answered for labelled images that it did not learn from."""

    rows: np.ndarray  # the images' places in the data
    outputs: np.ndarray  # calibrated, such as a logit for each class
    decisions: np.ndarray  # as the target's `decide` gives them
    truth: Truth
    groups: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(
            np.concatenate([part.rows for part in parts]),
            stacked([part.outputs for part in parts]),
            np.concatenate([part.decisions for part in parts]),
            Truth.joined([part.truth for part in parts]),
            np.concatenate([part.groups for part in parts]),
        )

    def take(self, keep: np.ndarray) -> "Answers":
        """`keep` is a mask, or places among the answers."""
        places = np.arange(len(self.rows))[keep]
        return Answers(
            self.rows[places],
            taken(self.outputs, places),
            self.decisions[places],
            self.truth[places],
            self.groups[places],
        )

    @property
    def group_count(self) -> int:
        return len(np.unique(self.groups))


class Doubt(NamedTuple):
    """A label that a model contradicts."""

    row: int
    predicted: Any  # the label that the model would give
    confidence: float  # in that label
    label_confidence: float
