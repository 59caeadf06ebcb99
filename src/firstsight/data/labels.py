"""What is said of each image. It knows nothing of pixels or features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

TRAIN, VAL, TEST, UNASSIGNED = "train", "val", "test", ""
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation"], VAL),
    **dict.fromkeys(["test", "testing"], TEST),
}
FOLDER, TABLE, ARRAY = "folder", "table", "array"


@dataclass(frozen=True)
class Labels:
    """Each array has an entry for each image, and holds Python objects."""

    values: np.ndarray  # text, whole numbers where an array held them, or None for no label
    origins: np.ndarray  # where the label was looked for
    splits: np.ndarray
    groups: np.ndarray  # given outright; None where not

    @classmethod
    def of(
        cls, values: Any, origins: Any, splits: Any = UNASSIGNED, groups: Any = None
    ) -> "Labels":
        """A single value stands for a whole column."""
        columns = values, origins, splits, groups
        return cls(*(np.full(len(values), np.array(column, object)) for column in columns))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        labels = cls(*map(np.concatenate, columns))
        if len({type(value) for value in labels.values} - {type(None)}) > 1:
            texts = [None if value is None else str(value) for value in labels.values]
            return replace(labels, values=np.array(texts, object))  # a folder's "3" is an array's 3
        return labels

    def take(self, rows: np.ndarray) -> "Labels":
        return Labels(*(column[rows] for column in vars(self).values()))

    def all_in(self, split: str) -> "Labels":
        return replace(self, splits=np.full(len(self.splits), split, object))

    @property
    def is_given(self) -> np.ndarray:
        return np.array([value is not None for value in self.values], bool)

    def rows_in(self, *splits: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.splits, splits))
