"""The table of labels. The file is the truth: it is read before each write, and replaced whole."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from posixpath import normpath
from typing import NamedTuple

from filelock import FileLock

from firstsight.data.dataset import Layout
from firstsight.data.files.names import FileFinder, relative_path
from firstsight.data.folders.tables import overruled
from firstsight.data.labels import TABLE, split_in
from firstsight.data.tables.columns import HASH, LABEL_HEADINGS, SOURCE, Table, plain
from firstsight.data.tables.reading import labels_and_splits, open_table
from firstsight.errors import FirstsightError, damage_in
from firstsight.utils.files import cache_folder, replacing, write_new
from firstsight.utils.spreadsheet import cell

SUFFIXES = {".csv": ",", ".tsv": "\t"}
_SPLIT_HEADINGS = ("split", "subset", "partition", "set")
_SECONDS_TO_WAIT = 10


class Entry(NamedTuple):
    label: str = ""
    split: str = ""
    source: str = ""  # who or what gave the label


Entries = dict[str, Entry]  # by the photo's path inside the folder


class LabelTable:
    """A table from elsewhere keeps its rows, columns and separator, and gains those it lacks.

    `inherited` are the labels that folders and other tables give. They are written with the first
    change, so that the table is complete by itself.
    """

    def __init__(
        self,
        path: Path,
        folder: Path,
        names: list[str],
        layout: Layout,
        hash_of: Callable[[str], str],
        inherited: Entries,
    ) -> None:
        self.path, self._layout, self._hash_of, self._inherited = path, layout, hash_of, inherited
        self.key = sha256(bytes(path.resolve())).hexdigest()[:16]
        self._prefix = relative_path(folder.resolve(), path.parent.resolve())
        self._name_of = {self._cell_for(name): name for name in names}
        self._files: FileFinder | None = None
        self.entries: Entries = {}
        self._content, self._is_foreign, self._separator = b"", False, ","
        self._headings: list[str] = []
        self._columns: tuple[int, ...] = ()  # of the image, label, split, source and hash
        self._rows: list[list[str]] = []
        self._rows_of: dict[str, list[int]] = {}
        self._load(self._read_bytes())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps out another firstsight that labels the same table."""
        try:
            with FileLock(cache_folder() / "locks" / self.key, _SECONDS_TO_WAIT):
                yield
        except OSError as error:
            raise FirstsightError(f"Cannot lock {self.path}: {error}.") from error

    def refresh(self) -> Entries:
        """Reads the file if it has changed, and gives the former entries of labels that did."""
        if (content := self._read_bytes()) == self._content:
            return {}
        before = self.entries
        self._load(content)
        pairs = ((n, before.get(n, Entry()), self.entry(n)) for n in before | self.entries)
        return {name: then for name, then, now in pairs if then.label != now.label}

    def entry(self, name: str) -> Entry:
        return self.entries.get(name, Entry())

    @property
    def has_unwritten(self) -> bool:
        return len(self.entries) > len(self._rows_of)

    def save(self, changes: Mapping[str, Entry], known_hash: Callable[[str], str]) -> None:
        """If it fails, neither the file nor `entries` has changed."""
        rows, rows_of = [list(row) for row in self._rows], dict(self._rows_of)
        image, label, split, source, digest = self._columns
        unwritten = {name: entry for name, entry in self.entries.items() if name not in rows_of}
        for name, entry in (unwritten | dict(changes)).items():
            if name not in rows_of:
                rows_of[name] = [len(rows)]
                rows.append([""] * len(self._headings))
                rows[-1][image] = self._cell_for(name)
            for row in map(rows.__getitem__, rows_of[name]):
                row[label], row[source] = entry.label, entry.source
                row[split] = row[split] if split_in(row[split]) == entry.split else entry.split
                row[digest] = self._hash_of(name) if name in changes else row[digest]
        for name, (first, *_) in rows_of.items():
            rows[first][digest] = known_hash(name) or rows[first][digest]

        content = self._as_bytes(rows)
        with replacing(self.path) as draft:
            if self._is_foreign:
                write_new(self.path.with_name(f"{self.path.name}.bak"), self._content)
            draft.write_bytes(content)
        self._content, self._rows, self._rows_of = content, rows, rows_of
        self.entries, self._is_foreign = self.entries | dict(changes), False

    def _cell_for(self, name: str) -> str:
        return name if self._prefix == "." else normpath(f"{self._prefix}/{name}")

    def _read_bytes(self) -> bytes:
        with damage_in(self.path, "a table"):
            return self.path.read_bytes() if self.path.exists() else b""

    def _load(self, content: bytes) -> None:
        table = self._open() if content.strip() else self._empty()
        layout, headed = self._layout, table.matching(LABEL_HEADINGS)
        if headed and not layout.label_column and not any(any(table.cells(i)) for i in headed):
            layout = replace(layout, label_column=table.headings[headed[0]])  # a blank form
        (labels, label_columns), (splits, _) = labels_and_splits(table, layout)
        headings = list(table.headings)
        if not table.has_header:
            headings[table.image_column], headings[min(label_columns)] = "image", "label"

        def column(heading: str) -> int:
            headings.extend([heading] * (heading not in headings))
            return headings.index(heading)

        label = min(label_columns) if len(label_columns) == 1 else column("label")
        split, source, digest = map(column, (_split_heading(table), SOURCE, HASH))
        rows = [cells + [""] * (len(headings) - len(cells)) for _, cells in table.rows]
        rows_of, entries = defaultdict(list), Entries()
        for number, row in enumerate(rows):
            row[label], row[split] = labels[number], row[split] or splits[number]
            row[source] = row[source] or TABLE * bool(row[label])
            if name := self._find(row[table.image_column]):
                rows_of[name].append(number)
                is_disputed = entries.get(name, Entry(row[label])).label != row[label]
                entries[name] = Entry(
                    "" if is_disputed else row[label], splits[number], row[source]
                )
        if rows and not entries and not table.is_own:
            raise FirstsightError(f"No row of {self.path} names one of these images.")

        self._content, self._is_foreign = content, not table.is_own
        self._headings, self._rows, self._rows_of = headings, rows, dict(rows_of)
        self._columns = table.image_column, label, split, source, digest
        self._separator = table.separator.strip(" ") or SUFFIXES[self.path.suffix.lower()]
        self.entries = entries | self._still_inherited(entries)

    def _still_inherited(self, entries: Entries) -> Entries:
        """Folders whose names the table overrules are not classes."""
        labels = (
            {n: e.label for n, e in some.items() if e.label} for some in (self._inherited, entries)
        )
        lapsed = overruled(*labels)
        return {
            n: e for n, e in self._inherited.items() if n not in entries and e.label not in lapsed
        }

    def _empty(self) -> Table:
        return Table(self.path, ["image", "label", "split", SOURCE, HASH], [], 0, " ")

    def _open(self) -> Table:
        root = self.path.parent
        self._files = self._files or FileFinder(root, list(self._name_of))
        return open_table(
            self.path, self._layout, self._files, lambda text: self._hash_of(self._name_of[text])
        )

    def _find(self, text: str) -> str | None:
        found = self._files.find(text) if self._files and text else []
        return self._name_of.get(found[0]) if len(found) == 1 else None

    def _as_bytes(self, rows: list[list[str]]) -> bytes:
        writer = csv.writer(text := io.StringIO(), delimiter=self._separator)
        writer.writerow(self._headings)
        ours = self._columns[:2]  # the user's other columns stay as they are
        writer.writerows([cell(t) if i in ours else t for i, t in enumerate(row)] for row in rows)
        # Excel needs a byte-order mark to read more than ASCII.
        return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def _split_heading(table: Table) -> str:
    """That of a column that holds the names of splits, or else one that is free."""
    used = {plain(heading): column for column, heading in enumerate(table.headings)}
    for column in (used[heading] for heading in _SPLIT_HEADINGS if heading in used):
        if all(map(split_in, set(table.cells(column)) - {""})):
            return table.headings[column]
    return next(heading for heading in _SPLIT_HEADINGS if heading not in used)
