"""A workbook's sheets, and which of them hold the labels."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

from firstsight.data.dataset import Layout
from firstsight.data.labels import split_in
from firstsight.data.tables.columns import Rows, Table, below_header
from firstsight.data.tables.frames import as_cell
from firstsight.errors import FirstsightError, damage_in
from firstsight.findings import NOTE, WARNING, warn
from firstsight.utils.text import quoted

_HEADING_WITHIN = 1000  # lines. A column that begins below them is a stray cell.


@dataclass(frozen=True)
class Sheet:
    name: str
    is_visible: bool
    rows: Rows


def workbook_table(path: Path, layout: Layout, is_image: Callable[[str], bool]) -> Table:
    """The visible sheet that names the most images, with any that list other images alike."""
    with damage_in(path, "a workbook"):
        sheets = list(_xlsx_sheets(path) if _is_xlsx(path) else _other_sheets(path))
    images = {s.name: {c for _, cells in s.rows for c in cells if is_image(c)} for s in sheets}
    ranked = sorted(sheets, key=lambda sheet: -len(images[sheet.name]))
    naming = [sheet for sheet in ranked if images[sheet.name]]
    first, *others = [sheet for sheet in naming if sheet.is_visible] or naming or ranked[:1]
    tables = {first.name: below_header(path, first.rows, layout, is_image)}
    listed, unused = set(tables[first.name].image_cells), []
    for sheet in others:
        try:
            table = below_header(path, sheet.rows, layout, is_image)
        except FirstsightError:
            unused.append(sheet.name)
            continue
        is_alike = sorted(table.headings) == sorted(tables[first.name].headings)
        is_split = bool(split_in(sheet.name) and split_in(first.name))
        if is_alike and (is_split or listed.isdisjoint(table.image_cells)):
            tables[sheet.name] = table
            listed.update(table.image_cells)
        else:
            unused.append(sheet.name)
    if len(sheets) > 1:
        message = f"The sheets read from {path.name}: {quoted(tables)}."
        if unused:
            message += f" These also name images, and are not used: {quoted(unused)}."
        warn("sheets", message, "", WARNING if unused else NOTE)
    return _joined(tables)


def _joined(tables: dict[str, Table]) -> Table:
    """Sheets such as "train" and "test" give the splits."""
    first = next(iter(tables.values()))
    has_splits = len(set(map(split_in, tables)) - {""}) > 1 and "split" not in first.headings
    rows: Rows = []
    for name, table in tables.items():
        order = list(range(len(first.headings)))
        if table.headings != first.headings:
            order = list(map(table.headings.index, first.headings))
        added = [split_in(name)] if has_splits else []
        rows += [(line, [cells[n] for n in order] + added) for line, cells in table.rows]
    headings = [*first.headings, "split"] if has_splits else first.headings
    return replace(first, headings=headings, rows=rows)


def _is_xlsx(path: Path) -> bool:
    if not is_zipfile(path):
        return False
    with ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()


def _xlsx_sheets(path: Path) -> Iterator[Sheet]:
    """openpyxl streams the rows. calamine would fill in every cell up to the last one."""
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # or each row is padded to the widest
            rows = _filled_rows(sheet.iter_rows(values_only=True))
            yield Sheet(sheet.title, sheet.sheet_state == "visible", rows)


def _other_sheets(path: Path) -> Iterator[Sheet]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        for facts in book.sheets_metadata:
            rows = _filled_rows(book.get_sheet_by_name(facts.name).to_python(False))
            yield Sheet(facts.name, facts.visible == SheetVisibleEnum.Visible, rows)


def _filled_rows(values: Iterable[Any]) -> Rows:
    found = [
        (line, {column: cell for column, value in enumerate(row) if (cell := as_cell(value))})
        for line, row in enumerate(values, start=1)
        if row
    ]
    found = [(line, cells) for line, cells in found if cells]
    last_heading = found[0][0] + _HEADING_WITHIN if found else 0
    columns = sorted({column for line, cells in found if line < last_heading for column in cells})
    rows = [(line, [cells.get(column, "") for column in columns]) for line, cells in found]
    return [(line, cells) for line, cells in rows if any(cells)]
