"""Changing labels: who gave them, what must not be overwritten, and how to take a change back."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from firstsight.data.journal.entries import (
    CORRECTED,
    NEAR_COPY,
    NO,
    REVIEWED,
    YES,
    Entries,
    Entry,
    is_answer,
)
from firstsight.data.journal.journal import EDIT, MERGE, NOTE, OPENED, OUTSIDE, Changes, Step
from firstsight.data.journal.merging import differences, wiped_cells
from firstsight.data.journal.old_names import typed_under_old_names
from firstsight.data.label_names import folded, is_placeholder
from firstsight.data.labels import BLIND, FOLDER, PERSON, TABLE, TAGS, TEST
from firstsight.data.tags import separator_of
from firstsight.errors import FirstsightError
from firstsight.labelling.pile import Pile
from firstsight.labelling.table.label_table import LabelTable
from firstsight.labelling.table.wording import step_in_words
from firstsight.utils.text import composed

_LONGEST_NAME = 200


class BadChange(FirstsightError):
    """The change itself is at fault, and not the disk or the table, so it is no use to retry."""


@dataclass(frozen=True)
class Change:
    row: int
    label: str  # for a tag, YES, NO or nothing
    was: str  # what its author saw
    source: str = PERSON
    tag: str = ""
    is_new: bool = True  # it may make a class. If not, its author saw that class in the list.


@dataclass(frozen=True)
class Outcome:
    undo: str | None  # the step in the journal
    saved: int
    conflicts: list[int]  # rows that someone else has changed, and that were left as they are
    undone: str = ""  # in words


class Ledger:
    """A table of tags has them as its `classes`. `offered` are classes to begin with."""

    def __init__(self, table: LabelTable, pile: Pile, offered: Sequence[str] = ()) -> None:
        self.table, self.journal, self._pile, self._offered = table, table.journal, pile, offered
        self.version = 0  # rises with every change
        self._is_reconciled = False
        self._list_classes()

    def sizes(self) -> Counter[str]:
        return Counter(name for entry in self.table.entries.values() for name in entry.names)

    def entry(self, row: int | np.integer) -> Entry:
        return self.table.entry(self._pile.names[row])

    def current_name(self, name: str) -> str:
        """The class that goes by that name or once did, or nothing if there is none."""
        if name in self.classes:
            return name
        twins = {known.casefold(): known for known in self.classes}
        return twins.get(name.casefold()) or twins.get(
            self.journal.current_name(name).casefold(), ""
        )

    def reviewed(self, tag: str, since: float = 0) -> set[int]:
        """Rows whose label, or whose answer for that tag, a person has looked at again."""
        steps = [s for s in self.journal.standing_edits() if s.is_review and s.time > since]
        names = {name for step in steps if step.tag == tag for name in step.changes}
        if not tag and not since:
            names |= {n for n, entry in self.table.entries.items() if entry.source == REVIEWED}
        return set(map(self._pile.row_of.__getitem__, names))

    @property
    def can_choose_target(self) -> bool:
        is_begun = any(entry.is_answered or entry.disputed for entry in self.table.entries.values())
        return not is_begun and not self.table.layout.target

    def refresh(self) -> None:
        """Takes in what others have saved."""
        if not self._is_reconciled or self.journal.is_behind or self.table.has_changed:
            with self.table.locked():
                self._reconcile()

    def add_classes(self, names: Iterable[str]) -> Outcome:
        with self._turn():
            return self._save({}, [*self.classes, *map(self._spelled, names)])

    def apply(self, changes: list[Change], with_near_copies: bool = False) -> Outcome:
        with self._turn():
            entries, conflicts = dict[int, Entry](), []
            for asked in changes:
                change = self._as_of_now(asked)
                entry = entries.get(asked.row, self.entry(asked.row))
                if change and entry.answer(change.tag) in (change.was, change.label):
                    entries[change.row] = _changed(entry, change)
                    self._follow_relatives(entries, change, with_near_copies)
                else:
                    conflicts.append(asked.row)
            named = {self._pile.names[row]: entry for row, entry in entries.items()}
            if not named:
                return Outcome(None, 0, sorted(conflicts))
            details = {"tag": changes[0].tag, "is_review": changes[0].source == REVIEWED}
            return replace(self._save(named, self.classes, **details), conflicts=sorted(conflicts))

    def rename(self, old: str, new: str) -> Outcome:
        """To the name of another class it merges them, and to nothing it takes the labels off."""
        with self._turn():
            if old not in self.classes:
                raise BadChange(f"{old!r} has already been renamed or removed.")
            new = new and self._spelled(new, besides=old)
            if new == old:
                return Outcome(None, 0, [])
            classes = [new if name == old else name for name in self.classes]
            if new in self.classes:
                classes = [name for name in self.classes if name != old]
            entries = {
                name: _renamed(entry, old, new, new in self.classes)
                for name, entry in self.table.entries.items()
                if entry.label == old or entry.answer(old)
            }
            if is_placeholder(new) or separator_of(Counter([new]), is_asked_for=True):
                # `train` takes such a name as it stands only where a person is known to mean it.
                entries = {name: _by_a_person(entry) for name, entry in entries.items()}
            return self._save(entries, classes, renamed=(old, new))

    def undo(self, token: str) -> Outcome:
        """A photo that has been changed again since then stays as it is."""
        with self._turn():
            step = next((step for step in self.journal.steps if step.id == token), None)
            if not step or token in self.journal.undone:
                raise BadChange("That change can no longer be undone.")
            back, conflicts = Entries(), []
            for name, change in self.journal.net_changes(step).items():
                cells = self.table.entry(name).cells()
                moved = {c for c, (_, after) in change.items() if cells.get(c, "") != after}
                if any(map(is_answer, moved)):
                    conflicts.append(self._pile.row_of[name])
                else:
                    earlier = {c: before for c, (before, _) in change.items() if c not in moved}
                    back[name] = Entry.of(cells | earlier)
            before, after = step.classes or (self.classes, self.classes)
            classes = [name for name in before if name in self.classes or name not in after]
            classes += [name for name in self.classes if name not in after]
            renamed = step.renamed[::-1] if step.renamed and step.renamed[1] else None
            outcome = self._save(back, classes, undoes=token, renamed=renamed)
            return replace(outcome, conflicts=sorted(conflicts), undone=step_in_words(step))

    def choose_target(self, target: str) -> None:
        with self._turn():
            if not self.can_choose_target:
                raise BadChange("That can be chosen only while no photo has a label.")
            self._record(Step(NOTE, target=target))
            self.table.reload()
            self._list_classes()

    def complete(self) -> None:
        """Writes the table as `train` is to read it, even if nothing has been changed."""
        with self._turn():
            now = self.table.version
            if len(now.entries) > len(now.rows_of) or self.table.target == TAGS:
                self._write({}, self.classes, Step(OPENED))

    def note(self, run: str = "", accepts: str = "") -> None:
        with self._turn():
            self._record(Step(NOTE, run=run, accepts=accepts))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self.table.locked():
            self._reconcile()
            yield

    def _reconcile(self) -> None:
        """Makes the journal and the table agree. Hold the lock."""
        table = self.table
        journal = self.journal
        steps = len(self.journal.steps)
        journal.catch_up()
        if self._is_reconciled and len(journal.steps) == steps and not table.has_changed:
            return
        self._is_reconciled = False
        table.reload()
        digest = table.version.digest
        if journal.digest in ("", digest):  # then at most the folders have changed
            changes = differences(journal.cells, table.cells())
            if changes or not journal.digest:
                self._record(Step(OPENED, changes, digest=digest))
        else:
            self._merge_outside_save()
        self._list_classes()
        self._is_reconciled = True

    def _merge_outside_save(self) -> None:
        table, journal = self.table, self.journal
        table.read_as(retyped := typed_under_old_names(journal, table.cells()))
        saved = table.cells()
        # To delete the table is to start again, and no old copy.
        wiped = wiped_cells(journal, saved) if table.version.content.strip() else {}
        restored = retyped | {name: Entry.of(saved.get(name, {}) | c) for name, c in wiped.items()}
        used = _names_in((table.entries | restored).values())
        emptied = _names_in(map(Entry.of, journal.cells.values())).keys() - used
        classes = [name for name in journal.classes if name not in emptied]
        changes, digest = differences(journal.cells, saved), table.version.digest
        outside = Step(OUTSIDE, changes, classes=(journal.classes, classes), digest=digest)
        if restored:
            self._write(restored, [*classes, *used], Step(MERGE), after=outside)
        else:
            self._record(outside)

    def _save(self, entries: Entries, classes: list[str], **details: Any) -> Outcome:
        classes = _with_those_in(self.table.entries | entries, classes)
        if not entries and classes == self.classes and not details:
            return Outcome(None, 0, [])
        step = Step(EDIT, classes=(self.classes, classes), target=self.table.target, **details)
        if classes == self.classes == self.journal.classes:
            step = replace(step, classes=None)
        if entries or (self.table.target == TAGS and self.table.version.content):
            self._write(entries, classes, step)
        else:
            self._record(step)
        self._list_classes()
        return Outcome(step.id, len(entries), [])

    def _write(
        self, entries: Entries, classes: list[str], step: Step, after: Step | None = None
    ) -> None:
        version, pile = self.table.changed(entries, classes), self._pile
        old, new = (
            {name: some.get(name, Entry()).cells() for name in entries}
            for some in (self.table.entries, entries)
        )
        # A label that was looked at and kept is in the step too, with no cell changed.
        changes: Changes = {name: {} for name in entries} | differences(old, new)
        hashes = {name: pile.hash_of(pile.row_of[name]) for name in entries}
        step = replace(step, changes=changes, hashes=hashes, digest=version.digest)
        with self.journal.recording(*filter(None, [after, step])):
            self.table.write(version)

    def _record(self, step: Step) -> None:
        with self.journal.recording(step):
            pass

    def _list_classes(self) -> None:
        """Their order gives the number keys."""
        tags = filter(self._is_wanted, self.table.version.columns.tags)
        used = _with_those_in(self.table.entries, [*self.journal.classes, *tags])
        spellings = {name.casefold(): name for name in used}
        offered = [spellings.get(n.casefold(), n) for n in self._offered if self._is_wanted(n)]
        self.classes = list(dict.fromkeys([*self.journal.classes, *offered, *used]))
        self.version += 1

    def _is_wanted(self, name: str) -> bool:
        return self.journal.current_name(name) == name

    def _as_of_now(self, change: Change) -> Change | None:
        """Its author may not have seen a class renamed. None if the class has been removed."""
        if bool(change.tag) != (self.table.target == TAGS):
            raise BadChange(f"This table now holds {self.table.target}. Reload the page.")
        name = change.tag or change.label
        current = name and (self._spelled(name) if change.is_new else self.current_name(name))
        if name and not current:
            return None
        if change.tag:
            if change.label not in (YES, NO, ""):
                raise BadChange(f"A tag is {YES}, {NO} or blank, and not {change.label!r}.")
            return replace(change, tag=current)
        return replace(change, label=current, was=change.was and self.current_name(change.was))

    def _follow_relatives(
        self, entries: dict[int, Entry], change: Change, labels_them: bool
    ) -> None:
        """A test photo's relatives are test photos too, or they would give its label away."""
        if not (relations := self._pile.relations) or not change.label:
            return
        row = change.row
        relatives = np.flatnonzero(relations.related == relations.related[row]).tolist()
        if not self.entry(row).is_answered and any(self.entry(r).split == TEST for r in relatives):
            entries[row] = entries[row]._replace(split=TEST)
        for relative in relatives if labels_them else []:
            entry = entries.get(relative, self.entry(relative))
            if not entry.answer(change.tag) and not entry.disputed:
                entry = entry.with_answer(change.tag, change.label)
                entries[relative] = entry._replace(split=entries[row].split, source=NEAR_COPY)

    def _spelled(self, name: str, besides: str = "") -> str:
        """As the class of that name has it, in whatever letter case it was typed."""
        if name in self.classes:
            return name
        name = " ".join(composed(name).split())
        if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
            raise BadChange(f"A class needs a name of 1 to {_LONGEST_NAME} visible characters.")
        if self.table.target == TAGS and not self.table.is_free_heading(name):
            raise BadChange(f"A tag cannot be named {name!r}: that heading means something else.")
        if self.table.target == TAGS and ";" in name:
            raise BadChange("A tag's name cannot hold a semicolon, which parts tags in a list.")
        twins = (known for known in self.classes if folded(known) == folded(name))
        return next((known for known in twins if known != besides), name)


def _changed(entry: Entry, change: Change) -> Entry:
    changed = entry.with_answer(change.tag, change.label)
    if not changed.is_answered:
        return Entry(split=entry.split * (entry.source != BLIND))
    source = change.source
    # The mark tells an old copy of the table from one where a person has typed the old label again.
    if source == entry.source == PERSON and entry.answer(change.tag) not in ("", change.label):
        source = CORRECTED
    return changed._replace(split=TEST if source == BLIND else entry.split, source=source)


def _renamed(entry: Entry, old: str, new: str, is_merge: bool) -> Entry:
    if entry.label:
        return entry._replace(label=new)
    # A photo has a merged tag if it had either, and lacks it only if it lacked both.
    answers = {entry.answer(tag) for tag in ([old, new] if is_merge else [old])}
    answer = YES if YES in answers else NO if answers == {NO} else ""
    entry = entry.with_answer(old, "")
    return entry.with_answer(new, answer) if new else entry


def _by_a_person(entry: Entry) -> Entry:
    return entry._replace(source=PERSON) if entry.source in (FOLDER, TABLE) else entry


def _names_in(entries: Iterable[Entry]) -> dict[str, None]:
    """The classes or tags that they speak of, in order."""
    return {name: None for entry in entries for name in (entry.label, *dict(entry.tags)) if name}


def _with_those_in(entries: Entries, classes: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, [*classes, *_names_in(entries.values())])))
