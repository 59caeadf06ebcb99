"""Changing labels: who gave them, what must not be overwritten, and how to take a change back."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from secrets import token_hex

import numpy as np

from firstsight.data.labels import TEST
from firstsight.errors import FirstsightError
from firstsight.labelling.label_table import Entries, Entry, LabelTable
from firstsight.labelling.pile import Pile
from firstsight.utils.files import cache_folder
from firstsight.utils.text import composed

PERSON = "person"
CONFIRMED, BLIND, REVIEWED, NEAR_COPY = (
    f"{PERSON} ({how})" for how in ("confirmed a guess", "blind", "reviewed", "near copy")
)
_UNDO_STEPS, _LONGEST_NAME = 200, 200


@dataclass(frozen=True)
class Change:
    row: int
    label: str
    was: str  # the label that its author saw
    source: str = PERSON


@dataclass(frozen=True)
class Outcome:
    undo: str | None  # a token
    saved: int
    conflicts: list[int]  # rows that someone else has changed, and that were left as they are


class Ledger:
    def __init__(self, table: LabelTable, pile: Pile) -> None:
        self.table, self._pile = table, pile
        self.version = 0  # rises with every change
        self.outside_edit: Outcome | None = None
        self._steps: dict[str, tuple[Entries, Entries, list[str]]] = {}
        self._order_file = cache_folder() / "classes" / table.key
        self._named = dict.fromkeys([*self._last_order(), *self.sizes()])

    def sizes(self) -> Counter[str]:
        return Counter(entry.label for entry in self.table.entries.values() if entry.label)

    @property
    def classes(self) -> list[str]:
        return list(self._named)

    def entry(self, row: int | np.integer) -> Entry:
        return self.table.entry(self._pile.names[row])

    def refresh(self) -> None:
        """An edit from outside is taken in. It can be undone, as it may be a stale copy."""
        before = self.table.entries
        former = self.table.refresh()
        if former:
            self.outside_edit = Outcome(self._remember(former), len(former), [])
        elif self.table.entries is not before:
            self.version += 1

    def add_class(self, name: str) -> None:
        self._set_classes([*self._named, self._spelled(name)])

    def apply(self, changes: list[Change], with_near_copies: bool = False) -> Outcome:
        with self.table.locked():
            self.refresh()
            free = [c for c in changes if self.entry(c.row).label in (c.was, c.label)]
            conflicts = sorted({change.row for change in changes} - {change.row for change in free})
            entries = {change.row: self._entry_for(change) for change in free}
            self._follow_relatives(entries, with_near_copies)
            return self._save({self._pile.names[r]: e for r, e in entries.items()}, conflicts)

    def rename(self, old: str, new: str) -> Outcome:
        """To the name of another class it merges them, and to nothing it takes the labels off."""
        new = new and self._spelled(new, besides=old)
        with self.table.locked():
            self.refresh()
            own = {name: e for name, e in self.table.entries.items() if e.label == old}
            classes = [new if name == old else name for name in self._named]
            if new in self._named:
                classes = [name for name in self._named if name != old or name == new]
            outcome = self._save({name: e._replace(label=new) for name, e in own.items()}, [])
        self._set_classes(classes)
        return outcome

    def write_inherited(self) -> None:
        """Makes the table complete, even if nothing has been changed."""
        with self.table.locked():
            self.refresh()
            if self.table.has_unwritten:
                self.table.save({}, self._known_hash)

    def undo(self, token: str) -> Outcome:
        with self.table.locked():
            self.refresh()
            if token not in self._steps:
                raise FirstsightError("That change can no longer be undone.")
            before, after, classes = self._steps[token]
            moved = {name for name in after if self.table.entry(name).label != after[name].label}
            back = {name: entry for name, entry in before.items() if name not in moved}
            outcome = self._save(back, sorted(map(self._pile.row_of.__getitem__, moved)))
        brought = {entry.label for entry in after.values()}
        self._set_classes([*classes, *(name for name in self._named if name not in brought)])
        return outcome

    def _entry_for(self, change: Change) -> Entry:
        split = TEST if change.source == BLIND else self.entry(change.row).split
        if not change.label:
            return Entry(split=split * (self.entry(change.row).source != BLIND))
        return Entry(self._spelled(change.label), split, change.source)

    def _follow_relatives(self, entries: dict[int, Entry], labels_them: bool) -> None:
        """A test photo's relatives are test photos too, or they would give its label away."""
        if not (relations := self._pile.relations):
            return
        for row, entry in [pair for pair in entries.items() if pair[1].label]:
            relatives = np.flatnonzero(relations.related == relations.related[row]).tolist()
            unlabelled = [r for r in relatives if r not in entries and not self.entry(r).label]
            if not self.entry(row).label and any(self.entry(r).split == TEST for r in relatives):
                entries[row] = entry = entry._replace(split=TEST)
            if labels_them:
                entries |= dict.fromkeys(unlabelled, entry._replace(source=NEAR_COPY))

    def _save(self, entries: Entries, conflicts: list[int]) -> Outcome:
        if not entries:
            return Outcome(None, 0, conflicts)
        before = {name: self.table.entry(name) for name in entries}
        self.table.save(entries, self._known_hash)
        return Outcome(self._remember(before), len(entries), conflicts)

    def _known_hash(self, name: str) -> str:
        return str(self._pile.hashes[self._pile.row_of[name]])

    def _remember(self, before: Entries) -> str:
        after = {name: self.table.entry(name) for name in before}
        self._steps[token := token_hex(8)] = before, after, self.classes
        self._steps = dict(list(self._steps.items())[-_UNDO_STEPS:])
        self._set_classes(self.classes)
        return token

    def _set_classes(self, classes: list[str]) -> None:
        """Their order gives the number keys, so it is kept for the next start."""
        before, self.version = self.classes, self.version + 1
        self._named = dict.fromkeys(filter(None, [*classes, *self.sizes()]))
        if self.classes != before or not self._order_file.exists():
            with suppress(OSError):
                self._order_file.parent.mkdir(parents=True, exist_ok=True)
                self._order_file.write_text(json.dumps(self.classes))

    def _last_order(self) -> list[str]:
        with suppress(OSError, ValueError):
            return json.loads(self._order_file.read_text()) if self.table.path.exists() else []
        return []

    def _spelled(self, name: str, besides: str = "") -> str:
        """As the class of that name has it, in whatever letter case it was typed."""
        if name in self._named:
            return name
        name = " ".join(composed(name).split())
        if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
            raise FirstsightError(
                f"A class needs a name of 1 to {_LONGEST_NAME} visible characters."
            )
        twins = (known for known in self._named if known.casefold() == name.casefold())
        return next((known for known in twins if known != besides), name)
