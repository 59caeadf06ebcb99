"""The table of labels. The file is the truth: it is read before each write, and replaced whole."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import normpath
from typing import NamedTuple

from filelock import FileLock, Timeout

from firstsight.data.dataset import Layout
from firstsight.data.files.names import FileFinder, relative_path
from firstsight.data.folders.tables import overruled
from firstsight.data.journal.entries import YES, Cells, Entries, Entry, answer_in
from firstsight.data.journal.journal import Journal, digest_of
from firstsight.data.labels import CLASSES, TABLE, TAGS, names_in, split_in
from firstsight.data.tables.columns import HASH, LABEL_HEADINGS, SOURCE, Table, plain
from firstsight.data.tables.reading import labels_and_splits, table_as_saved
from firstsight.data.tables.roles import find_splits
from firstsight.errors import FirstsightError, damage_in
from firstsight.labelling.pile import Pile
from firstsight.labelling.table.sheet import Row, Sheet, back_up
from firstsight.labelling.table.tag_columns import holds_tags, tag_columns
from firstsight.utils.files import write_through
from firstsight.utils.spreadsheet import uncell

_SPLIT_HEADINGS = ("split", "subset", "partition", "set")
_SECONDS_TO_WAIT, _SECONDS_STILL, _LOOKS = 10, 0.05, 40
_WAS = "; was "  # in `labelled_by`, before a label that lost a dispute between rows


class Columns(NamedTuple):
    image: int
    label: int | None  # a table of tags has none
    split: int
    source: int
    digest: int
    tags: dict[str, int]


@dataclass(frozen=True)
class Version:
    """The file's bytes, and what they mean."""

    content: bytes
    sheet: Sheet
    columns: Columns
    rows_of: dict[str, list[int]]
    entries: Entries
    is_foreign: bool = False  # firstsight has not written it yet

    @property
    def digest(self) -> str:
        return digest_of(self.content)


class LabelTable:
    """A table from elsewhere keeps its title, rows, columns and separator, and gains what it lacks.

    `inherited` are the labels that folders and other tables give. They are written with the first
    change, so that the table is complete by itself.
    """

    def __init__(self, path: Path, pile: Pile, layout: Layout, inherited: Entries) -> None:
        self.path, self._pile, self.layout, self._inherited = path, pile, layout, inherited
        self.journal = Journal(path, pile.place_of)
        self._prefix = relative_path(pile.folder.resolve(), path.parent.resolve())
        self._name_of = {self._cell_for(name): name for name in pile.names}
        self._files: FileFinder | None = None
        self.version = self._parsed(self._read_bytes())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps out another firstsight, of any user, that labels the same table."""
        table = self.path.resolve()
        lock = FileLock(table.with_name(f".{table.name}.lock"), _SECONDS_TO_WAIT, mode=0o666)
        try:
            lock.acquire()
        except OSError as error:
            cause = "another firstsight holds it" if isinstance(error, Timeout) else error.strerror
            raise FirstsightError(f"Cannot lock {self.path}: {cause}.") from error
        try:
            yield
        finally:
            lock.release()

    @property
    def entries(self) -> Entries:
        return self.version.entries

    def entry(self, name: str) -> Entry:
        return self.entries.get(name, Entry())

    def cells(self) -> dict[str, Cells]:
        return {name: entry.cells() for name, entry in self.entries.items()}

    def read_as(self, entries: Entries) -> None:
        """Takes the file to mean these entries, whatever their rows say."""
        self.version = replace(self.version, entries=self.entries | entries)

    @property
    def target(self) -> str:
        return TAGS if self.version.columns.label is None else CLASSES

    @property
    def has_changed(self) -> bool:
        return self._read_bytes() != self.version.content

    def reload(self) -> None:
        """Another program may still be writing, so a strange file must first lie still."""
        content = self._read_bytes()
        known = (self.version.digest, self.journal.digest)
        for _ in range(_LOOKS) if digest_of(content) not in known else ():
            time.sleep(_SECONDS_STILL)
            if content == (content := self._read_bytes()):
                break
        self.version = self._parsed(content)

    def is_free_heading(self, name: str) -> bool:
        """Whether a tag's column could be headed so, and be read back as one."""
        headings, tags = self.version.sheet.headings, self.version.columns.tags
        taken = {plain(heading) for key, heading in headings.items() if key not in tags.values()}
        return plain(name) not in (taken | {"label", "labels", "tags"}) - {""}

    def changed(self, changes: Mapping[str, Entry], classes: Collection[str]) -> Version:
        """The table with those entries, not yet written. For tags, each class has a column."""
        now = self.version
        sheet = now.sheet.copy()
        rows_of = dict(now.rows_of)
        columns = now.columns
        if columns.label is None:
            tags = {tag: sheet.column(tag, columns.split) for tag in classes}
            columns = columns._replace(tags=columns.tags | tags)
        unwritten = {name: entry for name, entry in now.entries.items() if name not in rows_of}
        for name, entry in (unwritten | dict(changes)).items():
            if name not in rows_of:
                rows_of[name] = [len(sheet.rows)]
                sheet.rows.append({columns.image: self._cell_for(name)})
            _fill(
                [sheet.rows[number] for number in rows_of[name]], columns, entry, self.entry(name)
            )
        for name, numbers in rows_of.items():
            row = self._pile.row_of[name]
            digest = self._pile.hash_of(row) if name in changes else self._pile.hashes[row]
            for number in numbers if digest else []:
                sheet.rows[number][columns.digest] = digest
        for tag, key in list(columns.tags.items()):
            if tag not in classes and not any(row.get(key) for row in sheet.rows):
                sheet.drop(columns.tags.pop(tag))

        ours = {columns.image, *columns.tags.values()}
        content = sheet.as_bytes(ours if columns.label is None else ours | {columns.label})
        return Version(content, sheet, columns, rows_of, now.entries | dict(changes))

    def write(self, version: Version) -> None:
        """If it fails, neither the file nor `entries` has changed."""
        if self.has_changed:
            raise FirstsightError(f"Another program has just saved {self.path}.")
        if self.version.is_foreign:
            back_up(self.path, self.version.content)
        write_through(self.path, version.content)
        self.version = version

    def _cell_for(self, name: str) -> str:
        return name if self._prefix == "." else normpath(f"{self._prefix}/{name}")

    def _read_bytes(self) -> bytes:
        with damage_in(self.path, "a table"):
            return self.path.read_bytes() if self.path.exists() else b""

    def _parsed(self, content: bytes) -> Version:
        table = self._open() if content.strip() else self._empty()
        sheet = Sheet.of(table, content)
        columns = self._columns(table, sheet)
        rows_of = defaultdict(list)
        for number, row in enumerate(sheet.rows):
            if name := self._find(row[columns.image]):
                rows_of[name].append(number)
        if sheet.rows and not rows_of and not table.is_own:
            raise FirstsightError(f"No row of {self.path} names one of these images.")
        entries = {
            name: _entry([sheet.rows[number] for number in numbers], columns)
            for name, numbers in rows_of.items()
        }
        entries |= self._still_inherited(entries, as_tags=columns.label is None)
        return Version(content, sheet, columns, dict(rows_of), entries, not table.is_own)

    def _columns(self, table: Table, sheet: Sheet) -> Columns:
        """Adds those that the sheet lacks."""
        layout, split_heading = self.layout, _split_heading(table)
        ours = (split_heading, SOURCE, HASH)
        taken = {table.image_column, *(i for i, h in enumerate(table.headings) if h in ours)}
        if layout.group_column and layout.group_column.lower() != "none" and table.rows:
            taken.add(table.named(layout.group_column, "--group-column"))
        if not table.has_header:
            sheet.headings[table.image_column] = "image"
        label, tags = None, dict[str, int]()
        if holds_tags(table, layout, taken, self.journal.target):
            splits, _ = find_splits(table, layout.split_column, {table.image_column})
            tags = tag_columns(table, sheet, layout, taken, self.journal.classes)
        else:
            label, splits = self._label_column(table, sheet, taken)
        split, source, digest = map(sheet.column, ours)
        for row, found in zip(sheet.rows, splits, strict=False):
            row[split] = row.get(split) or found
        return Columns(table.image_column, label, split, source, digest, tags)

    def _label_column(self, table: Table, sheet: Sheet, taken: set[int]) -> tuple[int, list[str]]:
        """Also gives each row's split, which may come from a column of another form."""
        layout, headed = self.layout, table.matching(LABEL_HEADINGS)
        others = set(range(len(table.headings))) - taken
        if not layout.label_column and not any(any(table.cells(i)) for i in headed or others):
            if not headed:
                return sheet.column("label"), []
            layout = replace(layout, label_column=table.headings[headed[0]])  # a blank form
        (labels, found), (splits, _) = labels_and_splits(table, layout)
        if broken := [label for label in labels if "\n" in label or "\r" in label]:
            message = f"the label {broken[0][:40]!r} spans lines. Is a quote left open?"
            raise FirstsightError(f"{self.path}: {message}")
        column = min(found) if len(found) == 1 else sheet.column("label")
        if not table.has_header:
            sheet.headings[column] = "label"
        for row, label in zip(sheet.rows, labels, strict=True):
            typed = uncell(row.get(column, "")) if table.is_own else row.get(column, "")
            row[column] = typed or (str(label) if len(names_in(label)) == 1 else "")
        return column, splits

    def _still_inherited(self, entries: Entries, as_tags: bool) -> Entries:
        """Folders whose names the table overrules are not classes."""
        by_folder = {name: entry.label for name, entry in self._inherited.items() if entry.label}
        by_table = {name: entry.names[0] for name, entry in entries.items() if entry.names}
        lapsed = overruled(by_folder, by_table) - {n for e in entries.values() for n in e.names}
        kept = {
            n: e for n, e in self._inherited.items() if n not in entries and e.label not in lapsed
        }
        if as_tags:
            kept |= {
                n: e._replace(label="", tags=((e.label, YES),)) for n, e in kept.items() if e.label
            }
        return kept

    def _empty(self) -> Table:
        return Table(self.path, ["image", "label", "split", SOURCE, HASH], [], 0, " ")

    def _open(self) -> Table:
        def hash_of(cell: str) -> str:
            return self._pile.hash_of(self._pile.row_of[self._name_of[cell]])

        self._files = self._files or FileFinder(self.path.parent, list(self._name_of))
        return table_as_saved(self.path, self.layout, self._files, hash_of)

    def _find(self, text: str) -> str | None:
        found = self._files.find(text) if self._files and text else []
        return self._name_of.get(found[0]) if len(found) == 1 else None


def _entry(rows: list[Row], columns: Columns) -> Entry:
    """Of a photo with several rows, a blank cell says nothing, and a tag in any of them counts."""
    labels = [] if columns.label is None else [row.get(columns.label, "") for row in rows]
    given = set(labels) - {""}
    answers = {t: max(answer_in(row.get(k, "")) for row in rows) for t, k in columns.tags.items()}
    tags = tuple(sorted((tag, answer) for tag, answer in answers.items() if answer))
    split = split_in(max(row.get(columns.split, "") for row in rows))
    source = max(row.get(columns.source, "") for row in rows).partition(_WAS)[0]
    source = source or TABLE * bool(given or tags)
    if len(given) > 1:
        return Entry("", split, source, "\n".join(labels))
    return Entry("".join(given), split, source, "", tags)


def _fill(rows: list[Row], columns: Columns, entry: Entry, before: Entry) -> None:
    """A row whose label loses a dispute keeps it, beside the name of who settled it."""
    disputed, answers = entry.disputed.split("\n"), dict(entry.tags)
    for place, row in enumerate(rows):
        row[columns.source] = entry.source
        if split_in(row.get(columns.split, "")) != entry.split:
            row[columns.split] = entry.split
        for tag, key in columns.tags.items():
            if answer_in(row.get(key, "")) != answers.get(tag, ""):
                row[key] = answers.get(tag, "")
        if columns.label is not None:
            old, row[columns.label] = row.get(columns.label), entry.label
            if entry.disputed:
                row[columns.label] = disputed[place % len(disputed)]
            elif before.disputed and old and old != entry.label:
                row[columns.source] = f"{entry.source or TABLE}{_WAS}{old}"


def _split_heading(table: Table) -> str:
    """That of a column that holds the names of splits, or else one that is free."""
    used = {plain(heading): column for column, heading in enumerate(table.headings)}
    for column in (used[heading] for heading in _SPLIT_HEADINGS if heading in used):
        if all(map(split_in, set(table.cells(column)) - {""})):
            return table.headings[column]
    return next(heading for heading in _SPLIT_HEADINGS if heading not in used)
