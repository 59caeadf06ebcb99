"""Whether a table holds tags, and its tags as a column each of 1, 0 or blank for unknown."""

from collections import Counter, defaultdict
from collections.abc import Collection

from firstsight.data.dataset import Layout
from firstsight.data.journal.entries import NO, YES, answer_in
from firstsight.data.labels import TAGS, split_in, words_in
from firstsight.data.tables.columns import LABEL_HEADINGS, Table
from firstsight.data.tables.ticks import ticks_in
from firstsight.data.tags import separator_of, split_cell
from firstsight.labelling.table.sheet import Sheet
from firstsight.utils.spreadsheet import uncell

_FEW, _FEW_SHARE = 2, 0.02  # so few photos with several labels are mistakes


def holds_tags(table: Table, layout: Layout, taken: Collection[int], last_target: str) -> bool:
    """What the page last wrote settles a young table, with one tag, or one tick in each row."""
    if layout.target:
        return layout.target == TAGS
    listed = _list_column(table, layout, taken)
    if last_target and table.is_own and (last_target != TAGS or listed is None):
        return last_target == TAGS
    if listed is not None:
        return _has_lists(table, _lists(table, listed, layout))
    ticks = [i for i in _tick_columns(table, taken) if any(table.cells(i))]
    others = set(range(len(table.headings))) - {*ticks, *taken}
    if not ticks:
        return last_target == TAGS
    if len(ticks) < 2 or (not table.is_own and len(others) > len(ticks)):
        return False
    meanings = {i: ticks_in(table, i) or {} for i in ticks}
    counts = [sum(bool(meanings[i][cells[i]]) for i in ticks) for _, cells in table.rows]
    return sum(count != 1 for count in counts) > len(counts) / 10


def tag_columns(
    table: Table, sheet: Sheet, layout: Layout, taken: Collection[int], known: Collection[str]
) -> dict[str, int]:
    """Each tag's column in the sheet. A column of labels is first spread out into such columns."""
    if (listed := _list_column(table, layout, taken)) is not None:
        return _spread(table, sheet, listed, layout)
    ticks = _tick_columns(table, taken)
    if not any(any(table.cells(i)) for i in ticks):  # a blank form
        for column in set(table.matching(LABEL_HEADINGS)) & set(ticks):
            sheet.drop(column)
            ticks.remove(column)
    else:
        ticks = [i for i in ticks if any(table.cells(i)) or uncell(table.headings[i]) in known]
    for column in ticks:  # such as an x for yes
        meaning = ticks_in(table, column) or {}
        for row in sheet.rows:
            if meaning[row[column]] and not answer_in(row[column]):
                row[column] = YES
    # A table that only ever ticks means no by a blank. Ours means unknown.
    if not table.is_own and not any(answer_in(c) == NO for i in ticks for c in table.cells(i)):
        for row in (row for row in sheet.rows if any(answer_in(row[i]) for i in ticks)):
            row |= {i: NO for i in ticks if not row[i]}
    for column in ticks:
        sheet.headings[column] = uncell(table.headings[column])
    return {sheet.headings[column]: column for column in ticks}


def _tick_columns(table: Table, taken: Collection[int]) -> list[int]:
    return [
        column
        for column, heading in enumerate(table.headings)
        if heading and table.has_header and column not in taken
        if not (words_in(heading)[:1] == ["is"] and split_in(heading))  # such as is_valid
        if ticks_in(table, column) is not None
    ]


def _list_column(table: Table, layout: Layout, taken: Collection[int]) -> int | None:
    """The column whose cells name the labels, if there is one."""
    ticks = _tick_columns(table, taken)
    if layout.label_column and (not table.is_own or layout.label_column in table.headings):
        return table.named(layout.label_column, "--label-column")
    filled = [i for i in range(len(table.headings)) if i not in taken and any(table.cells(i))]
    headed = [i for i in table.matching(LABEL_HEADINGS) if i in filled]
    if headed and not (headed[0] in ticks and len(ticks) > 1):
        return headed[0]
    return filled[0] if len(filled) == 1 and not ticks and not table.is_own else None


def _lists(table: Table, column: int, layout: Layout) -> list[frozenset[str]]:
    """For each row, the names in it and in its photo's other rows."""
    cells = list(map(uncell, table.cells(column)))
    images = table.image_cells
    separator = separator_of(Counter(filter(None, cells)), layout.target == TAGS)
    names: dict[str, frozenset[str]] = defaultdict(frozenset)
    for image, cell in zip(images, cells, strict=True):
        names[image] |= split_cell(cell, separator).present
    return [names[image] for image in images]


def _has_lists(table: Table, lists: list[frozenset[str]]) -> bool:
    of_photos = dict(zip(table.image_cells, lists, strict=True)).values()
    several = sum(len(names) > 1 for names in of_photos)
    labelled = sum(map(bool, of_photos))
    return several > _FEW and several >= _FEW_SHARE * labelled


def _spread(table: Table, sheet: Sheet, column: int, layout: Layout) -> dict[str, int]:
    """A list says no to the tags that it leaves out. A single class says nothing of the others."""
    lists = _lists(table, column, layout)
    is_form = sum(map(bool, lists)) < len(lists) / 2  # then a blank is still to be filled in
    unlisted = NO if any(len(names) > 1 for names in lists) else ""
    sheet.headings[column] = ""  # so that a tag of the same name gets a column of its own
    tags = {tag: sheet.column(tag, column) for tag in sorted(set().union(*lists))}
    for row, names in zip(sheet.rows, lists, strict=True):
        if names or not is_form:
            row |= {key: YES if tag in names else unlisted for tag, key in tags.items()}
    sheet.drop(column)
    return tags
