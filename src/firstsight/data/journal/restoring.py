"""A table as the labelling page would show it, for a reader that changes no file."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from firstsight.data.dataset import Layout
from firstsight.data.files.names import FileFinder
from firstsight.data.journal.entries import TAG, Cells, answer_in
from firstsight.data.journal.journal import Journal, digest_of
from firstsight.data.journal.merging import wiped_cells
from firstsight.data.journal.old_names import new_names_for
from firstsight.data.label_names import folded
from firstsight.data.labels import TAGS, split_in
from firstsight.data.tables.columns import HASH, LABEL_HEADINGS, SOURCE, Table
from firstsight.data.tables.ticks import ticks_in
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, warn
from firstsight.utils.spreadsheet import uncell
from firstsight.utils.text import counted


def restored(
    table: Table, layout: Layout, files: FileFinder, hash_of: Callable[[str], str]
) -> Table:
    """With the page's changes that were lost when a spreadsheet saved an older copy."""
    path = Path(table.path)
    name_by_hash = cache(lambda: {hash_of(name): name for name in files.images})

    def place(name: str, digest: str) -> str:
        found = files.find(name)
        if len(found) == 1 and digest in ("", hash_of(found[0])):
            return found[0]
        return name_by_hash().get(digest) or next(iter(found), "")

    if not Journal.is_stale(path, digest_of(path.read_bytes())):
        return table
    journal = Journal(path, place)
    columns = _columns(table, layout, journal.target)
    rows_of: dict[str, list[list[str]]] = {}
    rows = [(line, list(cells)) for line, cells in table.rows]
    for _, cells in rows:
        for name in files.find(cells[table.image_column])[:1]:
            rows_of.setdefault(name, []).append(cells)
    saved = {name: _cells(own[0], columns) for name, own in rows_of.items()}
    wiped = wiped_cells(journal, saved)
    if new_names := new_names_for(journal, saved):
        table = _renamed(replace(table, rows=rows), columns, new_names)
        old_keys, columns = set(columns), _columns(table, layout, journal.target)
        gone = old_keys - columns.keys()
        wiped = {name: {k: lost[k] for k in lost.keys() - gone} for name, lost in wiped.items()}
    if not wiped:
        return table
    if journal.target == TAGS and table.matching(LABEL_HEADINGS):
        raise FirstsightError(
            f"{path} is an old copy, which lacks tags that were given on the labelling page. To "
            f"merge them, open it once with: firstsight label {files.root} --labels {path}"
        )

    headings = list(table.headings)
    lost_keys = {key for cells in wiped.values() for key in cells} - {"disputed"}
    for key in sorted({"source", *lost_keys} - columns.keys()):
        columns[key] = _added(headings, SOURCE if key == "source" else key.removeprefix(TAG))
    _added(headings, HASH)
    for name in sorted(wiped.keys() - rows_of.keys()):
        rows.append((0, [name if n == table.image_column else "" for n in range(len(headings))]))
        rows_of[name] = [rows[-1][1]]
    for _, cells in rows:
        cells += [""] * (len(headings) - len(cells))
    for name, lost in wiped.items():
        for key in lost.keys() & columns.keys():
            for cells in rows_of[name]:
                cells[columns[key]] = lost[key]
    message = (
        f"An older copy was saved over {path.name}. The labelling page's later changes to "
        f"{counted(len(wiped), 'image')} are taken from its journal."
    )
    warn("restored", message, "To write them in the table, open it with firstsight label.", NOTE)
    return replace(table, headings=headings, rows=rows)


def _renamed(table: Table, columns: dict[str, int], new_names: dict[str, str]) -> Table:
    """Its rows are changed in place."""
    headings = list(table.headings)
    for key, column in columns.items():
        if key.startswith(TAG):
            headings[column] = new_names.get(folded(key.removeprefix(TAG)), headings[column])
        for _, cells in table.rows if key == "label" else ():
            cells[column] = new_names.get(folded(uncell(cells[column])), cells[column])
    return replace(table, headings=headings)


def _columns(table: Table, layout: Layout, target: str) -> dict[str, int]:
    """By the journal's names for them."""
    found = {"split": table.matching(("split|subset|partition|set",))}
    found["source"] = [n for n, heading in enumerate(table.headings) if heading == SOURCE]
    if target == TAGS:
        for column, heading in enumerate(table.headings):
            is_taken = heading in (SOURCE, HASH) or column in found["split"]
            if not is_taken and ticks_in(table, column) is not None:
                found[TAG + uncell(heading)] = [column]
    elif layout.label_column:
        found["label"] = [table.named(layout.label_column, "--label-column")]
    else:
        taken = {table.image_column, *found["split"], *found["source"]}
        others = [column for column in range(len(table.headings)) if column not in taken]
        found["label"] = table.matching(LABEL_HEADINGS) or others
    return {key: columns[0] for key, columns in found.items() if columns}


def _cells(row: list[str], columns: dict[str, int]) -> Cells:
    cells = {key: row[column] for key, column in columns.items()}
    for key, cell in cells.items():
        if key == "split":
            cells[key] = split_in(cell)
        elif key == "label":
            cells[key] = uncell(cell)
        elif key.startswith(TAG):
            cells[key] = answer_in(cell)
    return {key: cell for key, cell in cells.items() if cell}


def _added(headings: list[str], heading: str) -> int:
    if heading not in headings:
        headings.append(heading)
    return headings.index(heading)
