"""Columns of yes and no, one for each tag."""

import re
from collections import Counter

from firstsight.data.labels import TagSet
from firstsight.data.tables.columns import Table
from firstsight.findings import warn
from firstsight.utils.text import counted, some_of

YES_OR_NO = {
    **dict.fromkeys(["1", "1.0", "true", "yes", "y"], True),
    **dict.fromkeys(["0", "0.0", "false", "no", "n"], False),
}
_UNKNOWN = ("", "-1")
_WHOLE = re.compile(r"(-?[01])([.,]0+)?(e[-+]?0+)?")
_MARKS = {"x", "✓", "✔"}
_MOST_STRAYS = 0.05  # of a column's filled cells


def ticks_in(table: Table, column: int) -> dict[str, bool | None] | None:
    """What each of its cells means, or None if it is no column of ticks.

    An x is a tick where it stands alone. Among 0 and 1 it could be either, and so is unknown.
    """
    counts = Counter(table.cells(column))
    filled = {cell: count for cell, count in counts.items() if _plain(cell) not in _UNKNOWN}
    if filled and {cell.lower() for cell in filled} <= _MARKS:
        return {cell: cell in filled or None for cell in counts}
    strays = sum(count for cell, count in filled.items() if _plain(cell) not in YES_OR_NO)
    is_mostly_ticks = strays <= max(1, _MOST_STRAYS * sum(filled.values()))
    if strays and not (is_mostly_ticks and 2 * strays < sum(filled.values())):
        return None
    return {cell: YES_OR_NO.get(_plain(cell)) for cell in counts}


def _plain(cell: str) -> str:
    """Spreadsheets and NumPy also write 1 as 1,00 or 1.000e+00."""
    return whole[1] if (whole := _WHOLE.fullmatch(cell.lower())) else cell.lower()


def ticked_tags(table: Table, columns: list[int]) -> list[str]:
    """A label for each row. A blank is unknown, except in a table that never says no."""
    meanings = {column: ticks_in(table, column) or {} for column in columns}
    says_no = table.is_own or any(False in meaning.values() for meaning in meanings.values())
    _name_strays(table, meanings)
    labels: list[str] = []
    for _, cells in table.rows:
        ticks = {column: meanings[column][cells[column]] for column in columns}
        present = [table.headings[column] for column, tick in ticks.items() if tick]
        unknown = [
            table.headings[column]
            for column, tick in ticks.items()
            if tick is None and (says_no or cells[column])
        ]
        is_blank = len(unknown) == len(columns) or not (says_no or present)
        labels.append("" if is_blank else TagSet.of(present, unknown))
    return labels


def _name_strays(table: Table, meanings: dict[int, dict[str, bool | None]]) -> None:
    strays = [
        f"{cells[column]!r} under {table.headings[column]!r} on line {line}"
        for line, cells in table.rows
        for column, meaning in meanings.items()
        if meaning[cells[column]] is None and _plain(cells[column]) not in _UNKNOWN
    ]
    if strays:
        message = f"Read as not known, being neither yes nor no ({counted(len(strays), 'cell')})"
        warn("unclear-cell", f"{message}: {some_of(strays, 3)}.", "Change each to 1 or 0.")
