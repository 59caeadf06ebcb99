"""Every change to a table, in a hidden file beside it, with a line of JSON for each step.

Played from its start, it gives each version that the table has had. It is written before the
table, so a kill between the two looks like an old copy, and is merged as one.
"""

import getpass
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import Any

from firstsight.data.journal.entries import Cells, is_answer
from firstsight.errors import FirstsightError, damage_in
from firstsight.utils.files import copy_access, write_through

# The table as it was found, a change on the page, a save by another program, what was put back
# after such a save, and a note that changes no cell.
OPENED, EDIT, OUTSIDE, MERGE, NOTE = "opened", "edit", "outside", "merge", "note"

Changes = dict[str, dict[str, tuple[str, str]]]  # photo, column: the cell before and after


def user_name() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return ""


def digest_of(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


@dataclass(frozen=True)
class Step:
    kind: str
    changes: Changes = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)  # to follow photos that are renamed
    classes: tuple[list[str], list[str]] | None = None  # before and after, if they changed
    renamed: tuple[str, str] | None = None
    tag: str = ""  # that was asked about
    is_review: bool = False
    undoes: str = ""
    accepts: str = ""  # a save by another program, that a person has been told of
    target: str = ""
    digest: str = ""  # of the table's bytes afterwards
    run: str = ""
    id: str = field(default_factory=lambda: token_hex(8))
    time: float = field(default_factory=time.time)
    user: str = field(default_factory=user_name)


class Journal:
    """`cells`, `classes`, `target` and `digest` are as the last step left them."""

    def __init__(self, table: Path, place: Callable[[str, str], str]) -> None:
        """From a photo's name and hash, `place` gives its name now, or nothing if it is gone."""
        self._table, self._place = table.resolve(), place
        self.path = self._table.with_name(f".{self._table.name}.journal")
        self._forget()
        self.catch_up()

    @classmethod
    def is_stale(cls, table: Path, digest: str) -> bool:
        """Whether the table has a journal, and has changed since its last step."""
        return cls(table, lambda name, _: name).digest not in ("", digest)

    def catch_up(self) -> None:
        """Reads the steps that have been added, by another firstsight too."""
        with damage_in(self.path, "a journal"):
            if (size := self._size()) < self._read:
                self._forget()
            if size == self._read:
                return
            with self.path.open("rb") as file:
                file.seek(self._read)
                added = file.read()
        whole, _, _ = added.rpartition(b"\n")  # the rest is being written, or was cut by a crash
        self._read += len(whole) + (b"\n" in added)
        for line in whole.splitlines():
            with suppress(ValueError, TypeError, AttributeError):  # a damaged line is one step lost
                self._play(self._relocated(Step(**json.loads(line))))

    @property
    def is_behind(self) -> bool:
        return self._size() != self._read

    @contextmanager
    def recording(self, *steps: Step) -> Iterator[None]:
        """Hold the table's lock. The steps are taken out again if the block fails."""
        records = ({key: value for key, value in vars(step).items() if value} for step in steps)
        lines = "".join(f"{json.dumps(record, separators=(',', ':'))}\n" for record in records)
        try:
            self._append(lines.encode())
            yield
        except BaseException:
            with suppress(OSError):
                os.truncate(self.path, self._read)
            raise
        self._read += len(lines)
        for step in steps:
            self._play(step)

    def standing_edits(self, user: str | None = None) -> list[Step]:
        """Changes on the page that have not been undone, the oldest first."""
        edits = (step for step in self.steps if step.kind == EDIT and not step.undoes)
        return [step for step in edits if step.id not in self.undone and user in (None, step.user)]

    def merge_after(self, step: Step) -> Step | None:
        later = self.steps[[other.id for other in self.steps].index(step.id) + 1 :]
        return later[0] if later and later[0].kind == MERGE else None

    def net_changes(self, step: Step) -> Changes:
        """Of a save by another program, only what its merge did not put back."""
        if not (merge := self.merge_after(step)):
            return step.changes
        left = {
            name: {c: pair for c, pair in change.items() if c not in merge.changes.get(name, {})}
            for name, change in step.changes.items()
        }
        return {name: change for name, change in left.items() if change}

    def outside_edit(self) -> dict[str, Any] | None:
        """The last save by another program that changed labels, until a person has answered it."""
        saves = (step for step in reversed(self.steps) if step.kind == OUTSIDE)
        if not (step := next((step for step in saves if _count(step.changes)), None)):
            return None
        merge = self.merge_after(step)
        if {step.id, merge and merge.id} & (self.undone | self.accepted):
            return None
        return {
            "undo": step.id,
            "changed": _count(self.net_changes(step)),
            "undo_merge": merge and merge.id,
            "restored": _count(merge.changes) if merge else 0,
        }

    def current_name(self, name: str) -> str:
        """What a class was last renamed to, which is nothing if it was removed."""
        renames = [step.renamed for step in self.steps if step.renamed]
        while places := [place for place, (old, _) in enumerate(renames) if old == name]:
            name, renames = renames[places[-1]][1], renames[places[-1] + 1 :]
        return name

    def _forget(self) -> None:
        self.steps: list[Step] = []
        self.cells: dict[str, Cells] = {}
        self.classes: list[str] = []
        self.undone: set[str] = set()
        self.accepted: set[str] = set()
        self.target, self.digest, self._read = "", "", 0

    def _size(self) -> int:
        with suppress(OSError):
            return self.path.stat().st_size
        return 0

    def _append(self, lines: bytes) -> None:
        try:
            if not self.path.exists():
                self.path.touch()
                copy_access(self._table, self.path)
            if not os.access(self.path, os.W_OK):  # another user's, in a shared folder
                return write_through(self.path, self.path.read_bytes()[: self._read] + lines)
            with self.path.open("r+b") as file:
                file.truncate(self._read)
                file.seek(self._read)
                file.write(lines)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise FirstsightError(f"Cannot write {self.path}: {error.strerror}.") from error

    def _play(self, step: Step) -> None:
        for name, change in step.changes.items():
            cells = self.cells.get(name, {}) | {c: after for c, (_, after) in change.items()}
            self.cells[name] = {column: value for column, value in cells.items() if value}
        self.steps.append(step)
        self.undone.add(step.undoes)
        self.accepted.add(step.accepts)
        self.classes = step.classes[1] if step.classes else self.classes
        self.target, self.digest = step.target or self.target, step.digest or self.digest

    def _relocated(self, step: Step) -> Step:
        """With the names that its photos have now, and without those that are gone."""
        places = {name: self._place(name, step.hashes.get(name, "")) for name in step.changes}
        return replace(step, changes={places[n]: c for n, c in step.changes.items() if places[n]})


def _count(changes: Changes) -> int:
    """Of photos whose labels changed."""
    return sum(any(map(is_answer, change)) for change in changes.values())
