"""A table that gives each image's label."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from posixpath import dirname
from typing import Any

import numpy as np

from firstsight.data.dataset import Dataset, Layout, Skipped, join
from firstsight.data.files.hashes import hash_of_file
from firstsight.data.files.names import FileFinder, is_image_file, relocated
from firstsight.data.files.walk import Listing, excluded, list_images
from firstsight.data.id_columns import id_cells
from firstsight.data.journal.restoring import restored
from firstsight.data.labels import (
    BLIND,
    FOLDER,
    MODEL,
    NO_ANSWER,
    ON_PAGE,
    PERSON,
    TABLE,
    UNLISTED,
    Labels,
    TagSet,
    split_in,
)
from firstsight.data.tables.answers import (
    columns_beside_answers,
    holds_answers,
    rows_without_answer,
)
from firstsight.data.tables.columns import (
    HASH,
    LABEL_HEADINGS,
    OWN_HEADINGS,
    SOURCE,
    UNANSWERED,
    Table,
    as_table,
)
from firstsight.data.tables.formats import table_in
from firstsight.data.tables.frames import Embedded, frame_rows, is_frame
from firstsight.data.tables.pixel_columns import with_pictures
from firstsight.data.tables.roles import find_labels, find_splits
from firstsight.data.tables.votes import settled_labels
from firstsight.errors import FirstsightError
from firstsight.utils.spreadsheet import uncell
from firstsight.utils.text import some_of

NO_ROW = "has no row in the table"


def table_root(source: Any, layout: Layout) -> Path:
    """Where a table's images are. A DataFrame's paths start from the working folder."""
    return Path(layout.images or ("." if is_frame(source) else Path(source).parent)).expanduser()


def read_labels(source: Any, layout: Layout) -> Dataset:
    """`source` is a file, or a DataFrame."""
    if not (root := table_root(source, layout)).is_dir():
        raise FirstsightError(f"--images is {root}, which is not a folder.")
    rows = with_pictures(frame_rows(source), "the DataFrame") if is_frame(source) else []
    # The working folder may be a whole disk, and is not searched for paths that are right as given.
    is_direct = not layout.images and any(
        isinstance(cell, Embedded) or is_image_file(Path(cell))
        for _, cells in rows[:100]
        for cell in cells
    )
    files = FileFinder(root, (Listing() if is_direct else list_images(root, layout.exclude)).images)
    if rows:
        table = as_table("the DataFrame", rows[0][1], rows[1:], layout, _is_among(files))
    else:
        table = open_table(source, layout, files)
    dataset = labelled_by(table, layout, files)
    if not all(isinstance(item, Path) for item in dataset.items):
        return dataset
    named = {*dataset.names, *(skip.path for skip in dataset.skipped)}
    unnamed = [name for name in files.images if name not in named]
    if table.is_own and unnamed:  # the rest of the pile that is being labelled
        rest = Labels.of([None] * len(unnamed), UNLISTED)
        return join(
            [dataset, Dataset([root / n for n in unnamed], np.array(unnamed, object), rest)]
        )
    return replace(dataset, skipped=dataset.skipped + [Skipped(name, NO_ROW) for name in unnamed])


def open_table(path: Path, layout: Layout, files: FileFinder) -> Table:
    hash_of = cache(lambda name: hash_of_file(files.root / name))
    return restored(table_as_saved(path, layout, files, hash_of), layout, files, hash_of)


def table_as_saved(
    path: Path, layout: Layout, files: FileFinder, hash_of: Callable[[str], str]
) -> Table:
    table = table_in(path, layout, _is_among(files))
    return _following_photos(table, files, hash_of) if table.is_own else table


def names_images(table: Table, files: FileFinder) -> bool:
    cells = table.image_cells
    return sum(bool(files.find(cell)) for cell in cells) > len(cells) / 2


def _is_among(files: FileFinder) -> Callable[[str], bool]:
    is_file = cache(lambda cell: bool(files.find(cell)))
    return lambda cell: isinstance(cell, Embedded) or is_file(cell)


def labelled_by(table: Table, layout: Layout, files: FileFinder) -> Dataset:
    """The images that the table names or holds."""
    if not table.rows:
        raise FirstsightError(f"{table.path} has a header, but no rows under it.")
    rows_of, skipped = rows_by_file(table, layout, files)
    (labels, label_columns), (splits, split_columns) = labels_and_splits(table, layout)
    if broken := [label for label in labels if "\n" in label or "\r" in label]:
        raise FirstsightError(
            f"{table.path}: the label {broken[0][:40]!r} spans lines. Is a quote left open?"
        )
    are_answers = holds_answers(table, label_columns)
    heading = table.headings[min(label_columns)] if table.has_header and label_columns else ""
    if are_answers:
        label_columns |= columns_beside_answers(table)
        for row in rows_without_answer(table):
            labels[row] = labels[row] or UNANSWERED
    names, settled = sorted(rows_of), settled_labels(table, labels, rows_of)
    rows = [next((r for r in rows_of[name] if labels[r]), rows_of[name][0]) for name in names]
    values: list = [settled[name] for name in names]
    origins = [NO_ANSWER if value is UNANSWERED else TABLE for value in values]
    values = [value if value or isinstance(value, TagSet) else None for value in values]
    groups, ids = groups_and_ids(table, layout, rows, label_columns | split_columns)
    items: list = [
        cell.content if isinstance(cell := table.rows[row][1][table.image_column], Embedded)
        else files.root / name
        for row, name in zip(rows, names, strict=True)
    ]  # fmt: skip
    givers = _givers(table, are_answers)
    given_by = [givers[row] for row in rows]
    found = Labels.of(values, origins, [splits[row] for row in rows], groups, ids, given_by)
    found = replace(found, heading=str(heading))
    return Dataset(items, np.array(list(map(str, names)), object), found, skipped)


def groups_and_ids(
    table: Table, layout: Layout, rows: list[int], taken: set[int]
) -> tuple[list[str | None] | None, list[dict[str, str]] | None]:
    """For those rows, the groups that --group-column gives, or else cells that may give some."""
    if (column := _group_column(table, layout)) is not None:
        return [table.rows[row][1][column] or None for row in rows], None
    if layout.group_column or layout.group_pattern:
        return None, None
    return None, id_cells(table, rows, taken | _fixed_columns(table))


def _group_column(table: Table, layout: Layout) -> int | None:
    name = layout.group_column
    return table.named(name, "--group-column") if name and name.lower() != "none" else None


def _givers(table: Table, are_answers: bool) -> list[str]:
    """For each row, who gave its label."""
    sources = [""] * len(table.rows)
    if table.is_own:
        sources = table.cells(table.headings.index(SOURCE))

    def giver(source: str) -> str:
        if source == BLIND:
            return BLIND
        if are_answers or source == MODEL:
            return MODEL
        return ON_PAGE if source.startswith(PERSON) else PERSON

    return list(map(giver, sources))


def labels_and_splits(
    table: Table, layout: Layout
) -> tuple[tuple[list[str], set[int]], tuple[list[str], set[int]]]:
    """Each is a value for every row, and the columns that gave them."""
    taken = _fixed_columns(table) | {c for c in [_group_column(table, layout)] if c is not None}
    reserved = table.matching(LABEL_HEADINGS)
    if layout.label_column:
        reserved = [table.named(layout.label_column, "--label-column")]
    splits = find_splits(table, layout.split_column, {*taken, *reserved})
    labels, columns = find_labels(table, layout, taken | splits[1])
    is_quoted = table.is_own and len(columns) == 1
    return (list(map(uncell, labels)) if is_quoted else labels, columns), splits


def _fixed_columns(table: Table) -> set[int]:
    own = (column for column, heading in enumerate(table.headings) if heading in OWN_HEADINGS)
    return {table.image_column, *own}


def _following_photos(table: Table, files: FileFinder, hash_of: Callable[[str], str]) -> Table:
    """A table that `label` wrote follows renamed photos.

    A label that was only copied from a folder lapses when its photo is moved to another.
    """
    written = list(map(uncell, table.image_cells))
    found = [next(iter(files.find(cell)), cell) for cell in written]
    entries = list(zip(found, table.cells(table.headings.index(HASH)), strict=True))
    names = dict.fromkeys(files.images)
    places = relocated(entries, names, hash_of)
    rows, source = [], table.headings.index(SOURCE)
    for (line, cells), text, name, place in zip(table.rows, written, found, places, strict=True):
        if place and cells[source] == FOLDER and dirname(place) != dirname(name):
            continue
        # A name that another photo has taken over names nothing.
        cells[table.image_column] = text if place == name else place or text * (name not in names)
        rows.append((line, cells))
    return replace(table, rows=rows)


def rows_by_file(
    table: Table, layout: Layout, files: FileFinder
) -> tuple[dict[str, list[int]], list[Skipped]]:
    rows_of, skipped = defaultdict(list), []
    for row, (line, cells) in enumerate(table.rows):
        cell = cells[table.image_column]
        found: list[str] = [cell] if isinstance(cell, Embedded) else files.find(cell)
        if any(excluded(name, p) for name in found or [cell] for p in layout.exclude):
            continue
        if len(found) > 1 and len(found := _nearest_to(Path(table.path), found, files.root)) > 1:
            raise FirstsightError(
                f"{table.path}, line {line}: {cell!r} could be any of {some_of(found)}. Give whole "
                "paths, or narrow the search with --images or --exclude."
            )
        if found:
            rows_of[found[0]].append(row)
        else:
            skipped.append(
                Skipped(cell or f"line {line}", "in the table, but there is no such file")
            )
    if len(skipped) > len(table.rows) / 2 or not rows_of:
        raise FirstsightError(
            f"{len(skipped):,} of the {len(table.rows):,} rows of {table.path} name no image under "
            f"{files.root} ({some_of([skip.path for skip in skipped], 3)}). --images names the "
            "folder, and --image-column the column."
        )
    return rows_of, skipped


def _nearest_to(table: Path, found: list[str], root: Path) -> list[str]:
    """train.csv means train/1.jpg and not test/1.jpg, and any table the files in its own folder."""
    inside = [name for name in found if (root / name).is_relative_to(table.parent)] or found
    split = split_in(table.stem)
    subset = table.stem.partition("_")[2]  # CVAT writes instances_SUBSET.json
    in_subset = [n for n in inside if subset in n.split("/")[:-1]]
    in_split = [n for n in inside if split and split in map(split_in, n.split("/")[:-1])]
    return in_subset or in_split or inside
