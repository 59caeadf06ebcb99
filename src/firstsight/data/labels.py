"""What is said of each image. It knows nothing of pixels or features."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

TRAIN, VAL, TEST, UNASSIGNED = "train", "val", "test", ""
UNUSED = "unused"  # in no fit and no score
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "trainval"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev", "development"], VAL),
    **dict.fromkeys(["test", "testing", "holdout", "heldout", "eval", "evaluation"], TEST),
}
# Where a label was looked for.
FOLDER, TABLE, FILE_NAME, ARRAY = "folder", "table", "file name", "array"
UNLISTED = "unlisted"  # there is a table, with no row for the image
NO_ANSWER = "no answer"  # it has a row, which was skipped, declined or tied
EARLIER_RUN = "earlier run"
# Who gave it.
PERSON = "person"
ON_PAGE = "person (on the page)"  # for a photo that the labelling page chose, and so a hard one
MODEL = "model"  # as its answer, whether or not a person then corrected it
BLIND = "person (blind)"  # for the labelling page's random sample, with no guess shown
# What the labels are, as --target names it.
CLASSES, TAGS, NUMBERS, GRADES = "classes", "tags", "numbers", "grades"


class TagSet(str):
    """An image's tags. As text they are joined by semicolons. Tags in neither set are absent."""

    present: frozenset[str]
    unknown: frozenset[str]

    @classmethod
    def of(cls, present: Iterable[str], unknown: Iterable[str] = ()) -> Self:
        names = frozenset(filter(None, present))
        tags = cls(";".join(sorted(names)))
        tags.present, tags.unknown = names, frozenset(unknown) - names
        return tags


def names_in(value: Any) -> Collection[Any]:
    """The classes or tags that one label names."""
    if isinstance(value, TagSet):
        return value.present
    return () if isinstance(value, float | None) else (value,)


def words_in(name: str) -> list[str]:
    """In lower case. Digits, punctuation and a capital after a small letter part them."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_in(name: str) -> str:
    """The one split that a name such as `seg_train`, `test1` or `PublicTest` tells of, if any."""
    words = words_in(name)
    words += ["".join(pair) for pair in pairwise(words)]  # "held out"
    stems = (re.sub("(set|data|images|imgs)$", "", word) for word in words)
    splits = {SPLIT_NAMES[stem] for stem in stems if stem in SPLIT_NAMES}
    if splits == {TRAIN, VAL}:
        return TRAIN
    return splits.pop() if len(splits) == 1 else UNASSIGNED


_COLUMNS = "values", "origins", "splits", "groups", "ids", "given_by", "is_added"


@dataclass(frozen=True)
class Labels:
    """Each array has an entry for each image, and holds Python objects."""

    values: np.ndarray  # text, an array's whole numbers, floats for measurements, or None
    origins: np.ndarray  # where the label was looked for
    splits: np.ndarray
    groups: np.ndarray  # given outright; None where not
    ids: np.ndarray  # by heading, a table's cells that may tell which rows belong together; or None
    given_by: np.ndarray
    is_added: np.ndarray  # whether the label is from --add, or from a DATA after the first
    read_as: str = CLASSES
    heading: str = ""  # of the column that they came from
    unit: str = ""  # of measurements, if the cells gave one

    @classmethod
    def of(
        cls,
        values: Any,
        origins: Any,
        splits: Any = UNASSIGNED,
        groups: Any = None,
        ids: Any = None,
        given_by: Any = PERSON,
        is_added: Any = False,
    ) -> "Labels":
        """A single value stands for a whole column."""
        columns = values, origins, splits, groups, ids, given_by, is_added
        return cls(*(np.full(len(values), np.array(column, object)) for column in columns))  # type: ignore[arg-type]

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        columns = {n: np.concatenate([getattr(part, n) for part in parts]) for n in _COLUMNS}
        heading = next((part.heading for part in parts if part.heading), "")
        labels = replace(parts[0], **columns, heading=heading)  # type: ignore[arg-type]
        if len({type(value) for value in labels.values} - {type(None)}) > 1:
            texts = [v if isinstance(v, str | float | None) else str(v) for v in labels.values]
            return replace(labels, values=np.array(texts, object))  # a folder's "3" is an array's 3
        return labels

    def take(self, rows: np.ndarray) -> "Labels":
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def copy(self) -> "Labels":
        return self.take(np.arange(len(self.values)))

    def all_in(self, split: str) -> "Labels":
        return replace(self, splits=np.full(len(self.splits), split, object))

    @property
    def is_known(self) -> np.ndarray:
        """For each image, whether it has a label. Some of its tags may still be unknown."""
        return np.array([value is not None for value in self.values], bool)

    @property
    def settled_names(self) -> set[str]:
        """Classes and tags that were made on the labelling page, or that an earlier run had."""
        is_settled = np.isin(self.given_by, (BLIND, ON_PAGE)) | (self.origins == EARLIER_RUN)
        return {str(name) for value in self.values[is_settled] for name in names_in(value)}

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
