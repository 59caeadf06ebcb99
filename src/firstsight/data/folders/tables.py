"""Label tables in a folder of images or beside it, and whether they outrank its folders."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname, splitext

import numpy as np

from firstsight.data.dataset import Dataset, Layout
from firstsight.data.files.names import FileFinder
from firstsight.data.files.walk import TABLE_SUFFIXES, Listing
from firstsight.data.folders.places import is_container, is_waiting
from firstsight.data.labels import FOLDER, TRAIN, UNASSIGNED, UNLISTED, split_in
from firstsight.data.tables.answers import holds_answers
from firstsight.data.tables.columns import LABEL_HEADINGS, SOURCE, Table
from firstsight.data.tables.exports import KNOWN_EXPORTS
from firstsight.data.tables.formats import table_in
from firstsight.data.tables.reading import (
    groups_and_ids,
    labelled_by,
    names_images,
    open_table,
    rows_by_file,
)
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, Finding, collect_findings, pass_on, warn
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.text import command_line, some_of

_MOST_TABLES, _LARGEST_BYTES = 24, 200_000_000
_SMALL_BYTES = 300_000
_NESTED, _BINARY = (".json", ".jsonl", ".ndjson", ".xml"), (".xlsx", ".xlsm", ".xls", ".ods")
_GUESSES = re.compile(r"submission|predict|^run\.json$", re.IGNORECASE)


@dataclass(frozen=True)
class TableReading:
    """A table that names these images. It may still be unclear which column has their labels."""

    name: str
    table: Table
    files: FileFinder
    dataset: Dataset | None = None
    error: FirstsightError | None = None
    findings: list[Finding] = field(default_factory=list)

    @cached_property
    def labels(self) -> dict[str, str]:
        return labels_of(self.dataset) if self.dataset else {}

    @property
    def has_ids(self) -> bool:
        """Whether some cells that look like IDs repeat."""
        cells = (
            [pair for ids in self.dataset.labels.ids for pair in (ids or {}).items()]
            if self.dataset
            else []
        )
        return len(set(cells)) < len(cells)

    @property
    def copies_folders(self) -> bool:
        """Whether `label` wrote it from class folders, which may since have gained photos."""
        table = self.table
        return table.is_own and FOLDER in table.cells(table.headings.index(SOURCE))

    @property
    def is_of_sidecars(self) -> bool:
        return not isinstance(self.table.path, Path)

    @property
    def pattern(self) -> str:
        """For --exclude."""
        return f"*{self.name.split()[-2]}" if self.is_of_sidecars else self.name

    @property
    def is_headed(self) -> bool:
        return bool(self.table.matching(LABEL_HEADINGS))


def tables_inside(
    root: Path, listing: Listing, layout: Layout, sidecars: Table | None = None
) -> list[TableReading]:
    """The likeliest first. Other notes that each belong to one image are not looked into."""
    stems = {splitext(basename(name))[0] for name in listing.images} if listing.tables else set()
    names = [name for name in listing.tables if splitext(basename(name))[0] not in stems]
    if len(listing.tables) - len(names) > len(listing.images) / 2:
        example = min({*listing.tables} - {*names})
        message = f"Most images have a file such as {example}, which is not read."
        warn("unused-table", message, "If those hold the labels, export them as one COCO file.")
    names = sorted(names, key=lambda name: name.count("/"))[:_MOST_TABLES]
    readings = list(_readings({name: root / name for name in names}, root, listing, layout))
    if sidecars:
        files = FileFinder(root, listing.images)
        readings.append(_reading(str(sidecars.path), sidecars, layout, files, []))
    return sorted(
        readings,
        key=lambda r: (
            not r.table.is_own,
            not r.dataset,
            not split_in(Path(r.name).stem),
            not r.is_headed,
            -len(r.labels),
        ),
    )


def tables_beside(root: Path, listing: Listing, layout: Layout) -> list[TableReading]:
    """These may be anyone's, so they are only ever named."""
    paths: list[Path] = []
    with suppress(OSError):
        parent = root.parent if root.name not in ("", "..") else root.resolve().parent
        paths = sorted(path for path in parent.iterdir() if path.suffix.lower() in TABLE_SUFFIXES)
    return list(
        _readings({str(path): path for path in paths[:_MOST_TABLES]}, root, listing, layout)
    )


def with_tables(folders: Dataset, readings: list[TableReading], is_asked_for: bool) -> Dataset:
    """Tables label the images that folders do not, and replace folders that are not classes."""
    has_classes = len(set(folders.labels.values) - {None}) > 1
    if readings and (error := readings[0].error) and (is_asked_for or not has_classes):
        raise error
    taken: list[TableReading] = []
    replaces_folders = False
    for reading in readings:
        if reading.error:
            if not taken:
                _name_unused(reading, folders, "It is unclear which column has its labels.")
        elif rival := next((t for t in taken if _overlap(reading.labels, t.labels)), None):
            if not _correspond(reading.labels, rival.labels):
                message = f"{reading.name} gives other labels than {rival.name}, and is not used."
                warn("unused-table", message, "To use it, give it as DATA.")
        elif not _overlap(reading.labels, labels_of(folders)):
            taken.append(reading)
        elif is_asked_for or not has_classes or _outranks_folders(reading, folders):
            taken.append(reading)
            replaces_folders = True
        elif _correspond(reading.labels, labels_of(folders)):
            folders = _with_splits_of(reading, folders)
        else:
            name_if_it_differs(reading, folders)
    return _merged(folders, taken, replaces_folders) if taken else folders


def with_groups(dataset: Dataset, readings: list[TableReading], layout: Layout) -> Dataset:
    """A table tells which images belong together even where the labels come from elsewhere."""
    labels = dataset.labels
    row_of = {name: row for row, name in enumerate(dataset.names)}
    groups, ids, faults = labels.groups.copy(), labels.ids.copy(), []
    for reading in readings:
        table = reading.table
        try:
            found = rows_by_file(table, layout, reading.files)[0]
            pairs = [(row_of[name], rows[0]) for name, rows in found.items() if name in row_of]
            places, rows = [place for place, _ in pairs], [row for _, row in pairs]
            taken = set(table.matching(LABEL_HEADINGS))
            given, cells = groups_and_ids(table, layout, rows, taken)
        except FirstsightError as error:
            faults.append(error)
            continue
        for n, place in enumerate(places):
            groups[place] = groups[place] or (given and given[n])
            ids[place] = (cells[n] if cells else {}) | (ids[place] or {})
    if layout.group_column and faults and not groups.any():
        raise faults[0]
    return replace(dataset, labels=replace(labels, groups=groups, ids=ids))


def name_if_it_differs(reading: TableReading, folders: Dataset) -> None:
    if not reading.dataset or not _overlap(reading.labels, labels_of(folders)):
        return
    if not _correspond(reading.labels, labels_of(folders)):
        _name_unused(reading, folders, "Its labels differ from the folders'.")
    elif reading.has_ids:
        _name_unused(reading, folders, "It may tell which images belong together.")
    elif reading.dataset.labels.splits.any() and not folders.labels.splits.any():
        _name_unused(reading, folders, "It gives splits.")


def labels_of(dataset: Dataset) -> dict[str, str]:
    pairs = zip(dataset.names, dataset.labels.values, strict=True)
    return {name: label for name, label in pairs if label}


def overruled(by_folder: dict[str, str], by_table: dict[str, str]) -> set[str]:
    """Folders whose photos the table lists, and whose names are none of its classes."""
    return {label for name, label in by_folder.items() if name in by_table} - {*by_table.values()}


def as_arguments(reading: TableReading, dataset: Dataset) -> str:
    """What to give as DATA, to use that table."""
    root = str(dataset.items[0]).removesuffix(str(Path(dataset.names[0]))) or "."
    return command_line(str(reading.table.path), "--images", str(Path(root)))


def _readings(
    paths: dict[str, Path], root: Path, listing: Listing, layout: Layout
) -> Iterator[TableReading]:
    finders: dict[str, FileFinder] = {}
    for name, path in paths.items():
        # A table inside a split's folder names that folder's images.
        is_in_split = split_in(basename(dirname(name))) and root in path.parents
        if (folder := f"{dirname(name)}/" if is_in_split else "") not in finders:
            inside = [image for image in listing.images if image.startswith(folder)]
            finders[folder] = FileFinder(root, inside or listing.images)
        files = finders[folder]
        try:
            if not path.is_file() or _GUESSES.search(path.name) or not _may_name(path, files):
                continue
            with collect_findings() as findings:
                table = open_table(path, layout, files)
        except (FirstsightError, OSError) as error:
            if root in path.parents and (
                path.suffix.lower() in _BINARY or _has_labels(path, files)
            ):
                message = f"{name} may hold labels, and is not used. {error}"
                warn("unread-table", message, f"If it holds none, add --exclude '{name}'.")
            continue
        is_guesses = holds_answers(table, set(range(len(table.headings))))
        if names_images(table, files) and (table.is_own or not is_guesses):
            yield _reading(name, table, layout, files, findings)
        elif root in path.parents and path.suffix in _NESTED and _has_labels(path, files):
            message = f"{name} names these images, in a form that is not known ({KNOWN_EXPORTS})."
            warn("unread-table", message, f"If it holds no labels, add --exclude '{name}'.")


def _may_name(path: Path, files: FileFinder) -> bool:
    """Large files are only peeked into, as most are about something else."""
    if (size := path.stat().st_size) < _SMALL_BYTES or path.suffix.lower() in _BINARY:
        return size < _LARGEST_BYTES
    if path.suffix.lower() in _NESTED:
        return _mentions(path, files)
    peek = table_in(path, Layout(), lambda cell: bool(files.find(cell)), is_peek=True)
    return any(map(files.find, peek.image_cells))


def _mentions(path: Path, files: FileFinder) -> bool:
    """Whether it has the names of several of the images, in UTF-8 or UTF-16."""
    names = [basename(files.images[n]) for n in fixed_sample(len(files.images), 8)]
    with suppress(OSError):
        content = path.read_bytes().replace(b"\0", b"")
        return sum(name.encode(errors="ignore") in content for name in names) > len(names) / 4
    return False


def _has_labels(path: Path, files: FileFinder) -> bool:
    """A bare list of names, and an earlier run's record, hold none."""
    return path.suffix != ".txt" and path.name != "run.json" and _mentions(path, files)


def _reading(
    name: str, table: Table, layout: Layout, files: FileFinder, of_opening: list[Finding]
) -> TableReading:
    try:
        with collect_findings() as findings:
            dataset = labelled_by(table, layout, files)
    except FirstsightError as error:
        return TableReading(name, table, files, None, error)
    return TableReading(name, table, files, dataset, None, of_opening + findings)


def _overlap(one: dict[str, str], other: dict[str, str]) -> bool:
    return len(one.keys() & other.keys()) > len(one) / 10


def _pairs(one: dict[str, str], other: dict[str, str]) -> Counter[tuple[str, str]]:
    return Counter((label, other[name]) for name, label in one.items() if name in other)


def _correspond(one: dict[str, str], other: dict[str, str]) -> bool:
    """Whether they make the same classes, under whatever names."""
    pairs = _pairs(one, other)
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def _outranks_folders(reading: TableReading, folders: Dataset) -> bool:
    """Class folders nest with a table's classes, as species do with breeds. Batches cut across."""
    pairs = _pairs(reading.labels, by_folder := labels_of(folders))
    if reading.table.is_own or all(map(is_container, set(by_folder.values()))):
        return True
    if reading.is_of_sidecars:  # even if only a few images have them yet
        return not (_nests(pairs, 0) or _nests(pairs, 1)) or _are_numbered(by_folder.values())
    if not reading.is_headed or pairs.total() < len(by_folder) / 2:
        return False
    return not _nests(pairs, 1) and (_are_numbered(by_folder.values()) or not _nests(pairs, 0))


def _are_numbered(folders: Iterable[str]) -> bool:
    return len({re.sub(r"\d+", "", name) for name in folders}) == 1


def _nests(pairs: Counter[tuple[str, str]], side: int) -> bool:
    """Whether each name on that side goes with nearly always one on the other."""
    commonest = {pair[side]: count for pair, count in reversed(pairs.most_common())}
    return sum(commonest.values()) >= 0.9 * pairs.total()


def _name_unused(reading: TableReading, folders: Dataset, why: str) -> None:
    message = f"The classes are the folders, and the table {reading.name} is not used. {why}"
    is_guess = any(finding.code == "guessed-column" for finding in reading.findings)
    if reading.is_of_sidecars:
        warn("unused-table", message, "To use it, add --label-column label.")
    elif not is_guess or all(map(is_container, set(labels_of(folders).values()))):
        warn("unused-table", message, f"To use it, give as DATA: {as_arguments(reading, folders)}")


def _with_splits_of(reading: TableReading, folders: Dataset) -> Dataset:
    assert reading.dataset
    if folders.labels.splits.any() or len(set(reading.dataset.labels.splits) - {UNASSIGNED}) < 2:
        return folders
    advice = "For a new split, use --split-column none."
    warn("layout", f"The splits are taken from {reading.name}.", advice, NOTE)
    split_of = dict(zip(reading.dataset.names, reading.dataset.labels.splits, strict=True))
    splits = np.array([split_of.get(name, UNASSIGNED) for name in folders.names], object)
    return replace(folders, labels=replace(folders.labels, splits=splits))


def _merged(folders: Dataset, readings: list[TableReading], replaces_folders: bool) -> Dataset:
    row_of = {name: row for row, name in enumerate(folders.names)}
    labels = folders.labels.copy()
    if replaces_folders:
        by_folder_name, first = labels_of(folders), readings[0]
        kept = set(by_folder_name.values()) - overruled(by_folder_name, first.labels)
        kept = {name for name in kept if first.copies_folders and not is_waiting(name)}
        labels.values[[value not in kept for value in labels.values]] = None
    labels.origins[~labels.is_known] = UNLISTED
    skipped = list(folders.skipped)
    has_training_table = any(split_in(Path(reading.name).stem) == TRAIN for reading in readings)
    for reading in readings:
        assert reading.dataset is not None
        theirs = reading.dataset.take(
            np.array([name in row_of for name in reading.dataset.names], bool)
        )
        rows = [row_of[name] for name in theirs.names]
        by_name = split_in(Path(reading.name).stem) if has_training_table else UNASSIGNED
        by_folder = np.where(labels.splits[rows] == UNASSIGNED, by_name, labels.splits[rows])
        labels.splits[rows] = np.where(
            theirs.labels.splits == UNASSIGNED, by_folder, theirs.labels.splits
        )
        labels.values[rows], labels.groups[rows] = theirs.labels.values, theirs.labels.groups
        labels.origins[rows], labels.ids[rows] = theirs.labels.origins, theirs.labels.ids
        labels.given_by[rows] = theirs.labels.given_by
        skipped += theirs.skipped
        pass_on(reading.findings)
    if not all(reading.table.is_own for reading in readings):
        advice = ""
        if replaces_folders:
            advice = f"To use the folders, add --exclude '{readings[0].pattern}'."
        warn("layout", f"Labels are taken from {some_of(r.name for r in readings)}.", advice)
    return replace(folders, labels=labels, skipped=skipped)
