"""A spreadsheet that was open while a class was renamed still goes by the old name."""

from collections.abc import Mapping

from firstsight.data.journal.entries import TAG, Cells, Entry, is_answer
from firstsight.data.journal.journal import Journal
from firstsight.data.journal.merging import wiped_cells
from firstsight.data.label_names import folded


def new_names_for(journal: Journal, saved: Mapping[str, Cells]) -> dict[str, str]:
    """By each old name that `saved` may still use, folded, the name that the class has now.

    A copy that has seen the renaming may bring the old name back on purpose.
    """
    wiped = wiped_cells(journal, saved)
    put_back = {name for name, cells in wiped.items() if any(map(is_answer, cells))}
    in_use, new_names = set(map(folded, journal.classes)), {}
    for step in journal.steps:
        if step.renamed and (not step.changes or put_back & step.changes.keys()):
            old, new = step.renamed[0], journal.current_name(step.renamed[0])
            if new in journal.classes and (folded(old) not in in_use or folded(old) == folded(new)):
                new_names[folded(old)] = new
    return new_names


def typed_under_old_names(journal: Journal, saved: Mapping[str, Cells]) -> dict[str, Entry]:
    """The photos that were given an old name in `saved`, with the new one in its place."""
    new_names, wiped, entries = new_names_for(journal, saved), wiped_cells(journal, saved), {}
    for name, cells in saved.items() if new_names else ():
        renamed = dict(cells)
        for column in cells.keys() - wiped.get(name, {}).keys():
            if column == "label":
                renamed[column] = new_names.get(folded(cells[column]), cells[column])
            elif column.startswith(TAG) and (tag := new_names.get(folded(column[len(TAG) :]))):
                renamed[TAG + tag] = renamed.pop(column)
        if renamed != cells:
            entries[name] = Entry.of(renamed)
    return entries
