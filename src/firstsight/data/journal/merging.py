"""A three-way merge of a table that another program has saved, cell by cell.

A spreadsheet that was left open saves an old version with some cells changed. That version, the
base, is the one in the journal from which the saved table differs least. A cell that the page has
changed since then, and the spreadsheet has not, is put back. One that both changed is the
spreadsheet's, as that was saved later.
"""

from collections.abc import Mapping

from firstsight.data.journal.entries import Cells
from firstsight.data.journal.journal import EDIT, MERGE, Changes, Journal
from firstsight.data.labels import TABLE

_UNLIKELY = 1000  # as many cells as one that nobody would type


def differences(before: Mapping[str, Cells], after: Mapping[str, Cells]) -> Changes:
    changes: Changes = {}
    for name in {**before, **after}:
        if (old := before.get(name, {})) != (new := after.get(name, {})):
            pairs = {column: (old.get(column, ""), new.get(column, "")) for column in old | new}
            changes[name] = {column: pair for column, pair in pairs.items() if pair[0] != pair[1]}
    return changes


def wiped_cells(journal: Journal, saved: Mapping[str, Cells]) -> dict[str, Cells]:
    """The page's cells that `saved` lacks only because it began as an older version."""
    at_base: dict[tuple[str, str], str] = {}
    latest: dict[tuple[str, str], str] = {}
    for step in journal.steps[base_version(journal, saved) :]:
        for name, change in step.changes.items():
            for column, (before, after) in change.items():
                at_base.setdefault((name, column), before)
                # A spreadsheet may take back a change of its own. But its blanks do not count
                # against the page's cells: the file may have been caught half saved.
                if step.kind in (EDIT, MERGE) or (after and (name, column) in latest):
                    latest[name, column] = after
    wiped: dict[str, Cells] = {}
    for (name, column), ours in latest.items():
        if saved.get(name, {}).get(column, "") == at_base[name, column] != ours:
            wiped.setdefault(name, {})[column] = ours
    return wiped


def base_version(journal: Journal, saved: Mapping[str, Cells]) -> int:
    """How many steps lead to the version that is nearest to `saved`. The later wins a tie."""
    best, least, distance = len(journal.steps), 0, 0  # counted from the newest version's
    for place, step in reversed(list(enumerate(journal.steps))):
        for name, change in step.changes.items():
            for column, (before, after) in change.items():
                theirs = saved.get(name, {}).get(column, "")
                distance += _cost(column, theirs, before) - _cost(column, theirs, after)
        if distance < least:
            best, least = place, distance
    return best


def _cost(column: str, theirs: str, ours: str) -> int:
    """Only firstsight fills in `labelled_by`, so it shows best which steps a copy has seen."""
    if column != "source":
        return theirs != ours
    theirs, ours = ("" if source == TABLE else source for source in (theirs, ours))
    return (theirs != ours) * (_UNLIKELY if theirs else 1)
