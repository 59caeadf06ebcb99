"""A CSV or TSV table that gives each image's label."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path
from posixpath import normpath, splitext
from typing import Any

import numpy as np

from firstsight.data.columns import LABEL_HEADINGS, SPLIT_HEADINGS, Table, as_table, read_table
from firstsight.data.dataset import Dataset, Layout, Skipped, composed, some_of
from firstsight.data.frames import frame_rows, is_frame, parquet_rows
from firstsight.data.labels import SPLIT_NAMES, TABLE, UNASSIGNED, Labels
from firstsight.data.walk import IMAGE_SUFFIXES, Listing, excluded, list_images
from firstsight.errors import FirstsightError
from firstsight.findings import CRITICAL, warn

_ID_HEADING = re.compile(r"(^|[\W_])id$|(?-i:[a-z]I[Dd]$)|patient|subject|group|session", re.I)


class _Files:
    """Finds a file by any end of its path, with or without its suffix, in any letter case."""

    def __init__(self, root: Path, images: list[str]) -> None:
        self.root, self._exact = root, {composed(name): name for name in images}
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for name in images:
            parts = composed(name).casefold().split("/")
            for ending in ("/".join(parts[start:]) for start in range(len(parts))):
                for key in {ending, splitext(ending)[0]}:
                    self._by_ending[key].append(name)

    def has(self, cell: str) -> bool:
        return bool(self.find(cell))

    def find(self, cell: str) -> list[str]:
        name = normpath(cell.replace("\\", "/"))
        if name in self._exact:
            return [self._exact[name]]
        if found := self._by_ending.get(name.casefold()):
            return found
        if _is_image_file(self.root / name):
            if not self._exact and self.root == Path():  # a DataFrame's paths stay as given
                return [name]
            return [Path(os.path.relpath(self.root / name, self.root)).as_posix()]
        # A path from another machine, which ends with a whole path under the root.
        parts = name.split("/")
        endings = ("/".join(parts[start:]) for start in range(1, len(parts)))
        return next(([self._exact[ending]] for ending in endings if ending in self._exact), [])


def table_root(source: Any, layout: Layout) -> Path:
    """Where a table's images are. A DataFrame's paths start from the working folder."""
    return Path(layout.images or ("." if is_frame(source) else Path(source).parent)).expanduser()


def read_labels(source: Any, layout: Layout) -> Dataset:
    """`source` is a file, or a DataFrame."""
    if not (root := table_root(source, layout)).is_dir():
        raise FirstsightError(f"--images is {root}, which is not a folder.")
    rows = frame_rows(source) if is_frame(source) else None
    # The working folder may be a whole disk, and is not searched for paths that are right as given.
    is_direct = (
        rows
        and not layout.images
        and any(_is_image_file(Path(cell)) for _, cells in rows[:100] for cell in cells)
    )
    listing = Listing() if is_direct else list_images(root, layout.exclude)
    files, path = _Files(root, listing.images), "the DataFrame" if rows else source
    if rows or (source.suffix.lower() == ".parquet" and (rows := parquet_rows(source))):
        table = as_table(path, rows[0][1], rows[1:], layout, files.has)
    else:
        table = read_table(source, layout, files.has)
    if not table.rows:
        raise FirstsightError(f"{path} has a header, but no rows under it.")
    group_column = (
        table.named(layout.group_column, "--group-column") if layout.group_column else None
    )
    split_column = _split_column(table)
    label_column = _label_column(table, layout, {table.image_column, group_column, split_column})

    rows_of: dict[str, list[list[str]]] = defaultdict(list)
    skipped = []
    for line, cells in table.rows:
        cell = cells[table.image_column]
        found = files.find(cell)
        if any(excluded(name, p) for name in found or [cell] for p in layout.exclude):
            continue
        if len(found) > 1:
            raise FirstsightError(
                f"{path}, line {line}: {cell!r} could be any of {some_of(found)}. Give whole "
                "paths, or narrow the search with --images or --exclude."
            )
        if found:
            rows_of[found[0]].append(cells)
        else:
            skipped.append(
                Skipped(cell or f"line {line}", "in the table, but there is no such file")
            )
    if len(skipped) > len(table.rows) / 2 or not rows_of:
        raise FirstsightError(
            f"{len(skipped):,} of the {len(table.rows):,} rows of {path} name no image under "
            f"{root} ({some_of([skip.path for skip in skipped], 3)}). --images names the "
            "folder, and --image-column the column."
        )
    skipped += [
        Skipped(name, "has no row in the table") for name in listing.images if name not in rows_of
    ]

    kept = {}
    for name, entries in sorted(rows_of.items()):
        labelled = {cells[label_column]: cells for cells in entries if cells[label_column]}
        if len(labelled) > 1:
            skipped.append(Skipped(name, "has more than one label"))
        else:
            kept[name] = next(iter(labelled.values()), entries[0])
    labels = [cells[label_column] for cells in kept.values()]
    if broken := [label for label in labels if "\n" in label or "\r" in label]:
        raise FirstsightError(
            f"{path}: the label {broken[0][:40]!r} spans lines. Is a quote left open?"
        )
    splits = [
        UNASSIGNED
        if split_column is None
        else SPLIT_NAMES.get(cells[split_column].lower(), UNASSIGNED)
        for cells in kept.values()
    ]
    groups = (
        None if group_column is None else [cells[group_column] or None for cells in kept.values()]
    )
    used = {table.image_column, label_column, split_column}
    if not (groups or layout.group_pattern):
        _check_for_ids(table, label_column, used)
    is_guess = not layout.label_column and label_column not in table.matching(LABEL_HEADINGS)
    if is_guess and (heading := table.headings[label_column]) != str(label_column + 1):
        message = f"The labels are taken from the column {heading!r}, the only one left."
        warn("guessed-column", message, "To confirm that, name it with --label-column.")
    paths: list = [root / name for name in kept]
    names = np.array(list(kept), object)
    return Dataset(
        paths, names, Labels.of([label or None for label in labels], TABLE, splits, groups), skipped
    )


def _is_image_file(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and os.path.isfile(path)  # noqa: PTH113, which never raises


def _label_column(table: Table, layout: Layout, taken: set[int | None]) -> int:
    if layout.label_column:
        return table.named(layout.label_column, "--label-column")
    headed = [i for i in table.matching(LABEL_HEADINGS) if i not in taken]
    if headed and not any(any(table.cells(i)) for i in headed):
        raise FirstsightError(
            f"The column {table.headings[headed[0]]!r} of {table.path} is empty. If another one "
            "holds the labels, name it with --label-column."
        )
    others = [i for i in range(len(table.headings)) if i not in taken and any(table.cells(i))]
    candidates = [i for i in headed if i in others] or others
    if len(candidates) != 1:
        raise FirstsightError(
            f"Which column of {table.path} holds the labels? Name it with --label-column. "
            f"The columns are: {some_of(table.headings, 20)}."
        )
    return candidates[0]


def _split_column(table: Table) -> int | None:
    for column in table.matching(SPLIT_HEADINGS):
        values = {cell.lower() for cell in table.cells(column)} - {""}
        if values & set(SPLIT_NAMES):
            if odd := values - set(SPLIT_NAMES):
                raise FirstsightError(
                    f"{table.path}: the column {table.headings[column]!r} mixes train, val and "
                    f"test with {some_of(sorted(odd))}."
                )
            return column
    return None


def _check_for_ids(table: Table, label_column: int, used: set[int | None]) -> None:
    """An ID repeats. It is known by its heading, or by having many values of one label each."""
    labels = table.cells(label_column)
    for column in sorted(set(range(len(table.headings))) - used):
        heading, cells = table.headings[column], table.cells(column)
        sizes = Counter(filter(None, cells))
        if len(sizes) < 2 or sizes.total() - len(sizes) < len(cells) / 10:
            continue
        pairs = {pair for pair in zip(cells, labels, strict=True) if pair[0]}
        keeps_its_label = len(pairs) <= 1.05 * len(sizes) and len(sizes) > len(set(labels))
        if keeps_its_label or _ID_HEADING.search(heading):
            message = f"The column {heading!r} repeats, as an ID of one object would."
            advice = f"If its rows belong together, use --group-column '{heading}'."
            warn("repeating-id", f"{message} The accuracy may be too high.", advice, CRITICAL)
