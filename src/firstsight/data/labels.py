"""What is said of each image. It knows nothing of pixels or features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

TRAIN, VAL, TEST, UNASSIGNED = "train", "val", "test", ""
UNUSED = "unused"  # in no fit and no score
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "trainval"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev", "development"], VAL),
    **dict.fromkeys(["test", "testing", "holdout", "heldout", "eval", "evaluation"], TEST),
}
FOLDER, TABLE, FILE_NAME, ARRAY = "folder", "table", "file name", "array"
BLIND = "person (blind)"  # as the labelling page marks its random sample
UNLISTED = "unlisted"  # there is a table, with no row for the image


def words_in(name: str) -> list[str]:
    """In lower case. Digits, punctuation and a capital after a small letter part them."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_in(name: str) -> str:
    """The one split that a name such as `seg_train`, `test1` or `PublicTest` tells of, if any."""
    words = words_in(name)
    words += ["".join(pair) for pair in pairwise(words)]  # "held out"
    stems = (re.sub("(set|data|images|imgs)$", "", word) for word in words)
    splits = {SPLIT_NAMES[stem] for stem in stems if stem in SPLIT_NAMES}
    return TRAIN if splits == {TRAIN, VAL} else splits.pop() if len(splits) == 1 else UNASSIGNED


@dataclass(frozen=True)
class Labels:
    """Each array has an entry for each image, and holds Python objects."""

    values: np.ndarray  # text, whole numbers where an array held them, or None for no label
    origins: np.ndarray  # where the label was looked for
    splits: np.ndarray
    groups: np.ndarray  # given outright; None where not
    ids: np.ndarray  # by heading, a table's cells that may tell which rows belong together; or None
    is_drawn: np.ndarray  # whether it was drawn at random to be labelled

    @classmethod
    def of(
        cls,
        values: Any,
        origins: Any,
        splits: Any = UNASSIGNED,
        groups: Any = None,
        ids: Any = None,
        is_drawn: Any = False,
    ) -> "Labels":
        """A single value stands for a whole column."""
        columns = values, origins, splits, groups, ids, is_drawn
        return cls(*(np.full(len(values), np.array(column, object)) for column in columns))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        labels = cls(*map(np.concatenate, columns))
        if len({type(value) for value in labels.values} - {type(None)}) > 1:
            texts = [v if isinstance(v, str | None) else str(v) for v in labels.values]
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


def encode(labels: np.ndarray, classes: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Labels as places in `classes`, to which any that it lacks are added. They match as text."""
    places = {str(name): place for place, name in enumerate(classes)}
    names = list(classes)
    for label in sorted(set(labels)):
        if str(label) not in places:
            places[str(label)] = len(names)
            names.append(label)
    return np.array([places[str(label)] for label in labels], dtype=np.int64), names
