"""What the table says of one photo, as a whole and cell by cell."""

from typing import NamedTuple

from firstsight.data.labels import PERSON
from firstsight.data.tables.ticks import YES_OR_NO

CONFIRMED, REVIEWED, NEAR_COPY, CORRECTED = (
    f"{PERSON} ({how})" for how in ("confirmed a guess", "reviewed", "near copy", "corrected")
)
NO, YES = "0", "1"
TAG = "tag:"

Cells = dict[str, str]  # by column, without the blank ones


class Entry(NamedTuple):
    label: str = ""
    split: str = ""
    source: str = ""  # who or what gave the label
    disputed: str = ""  # a line for each of the photo's rows, if they give different labels
    tags: tuple[tuple[str, str], ...] = ()  # each tag that is known, with YES or NO, sorted

    @classmethod
    def of(cls, cells: Cells) -> "Entry":
        tags = [(c.removeprefix(TAG), v) for c, v in cells.items() if v and c.startswith(TAG)]
        label, split, source, disputed = (cells.get(column, "") for column in cls._fields[:-1])
        return cls(label, split, source, disputed, tuple(sorted(tags)))

    def cells(self) -> Cells:
        plain = {column: getattr(self, column) for column in self._fields[:-1]}
        return {c: v for c, v in plain.items() if v} | {TAG + tag: v for tag, v in self.tags}

    def answer(self, tag: str = "") -> str:
        """YES, NO or nothing for a tag, and with no tag the label."""
        return dict(self.tags).get(tag, "") if tag else self.label

    def with_answer(self, tag: str, answer: str) -> "Entry":
        if tag:
            return Entry.of(self.cells() | {TAG + tag: answer})
        return self._replace(label=answer, disputed="")

    @property
    def is_answered(self) -> bool:
        return bool(self.label or self.tags)

    @property
    def names(self) -> list[str]:
        """Its class, or the tags that it has."""
        return [self.label] if self.label else [tag for tag, v in self.tags if v == YES]


Entries = dict[str, Entry]  # by the photo's path inside the folder


def is_answer(column: str) -> bool:
    """Whether a cell says what the photo shows, and not how that came to be known."""
    return column not in ("split", "source")


def answer_in(cell: str) -> str:
    """YES, NO or nothing, from a cell in a tag's column."""
    return {True: YES, False: NO, None: ""}[YES_OR_NO.get(cell.lower())]
