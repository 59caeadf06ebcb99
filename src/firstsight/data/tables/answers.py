"""Knowing a table of a model's answers, as `predict` writes it, even after a spreadsheet has."""

import re

from firstsight.data.tables.columns import Table, plain

_ANSWER = re.compile("labels?|value")
# What `predict` writes beside an answer.
_BESIDE = re.compile(r"confidence.*|score|label\d+|closest|declined|nearest|error|low|high")
_ONLY_IN_JSON = {"top", "probabilities", "threshold", "interval"}
_FRACTION = re.compile(r"0?[.,]\d+|\d+([.,]\d+)?\s?%|[\d.,]+e-\d+", re.IGNORECASE)


def holds_answers(table: Table, label_columns: set[int]) -> bool:
    """Whether the labels in those columns began as a model's answers."""
    headings = list(map(plain, table.headings))
    if "predicted" in headings:  # as in predictions.csv, where `label` is a person's
        return headings.index("predicted") in label_columns
    if not any(map(_ANSWER.fullmatch, headings)):
        return False
    if "path" in headings and (_ONLY_IN_JSON | {"declined", "closest"}) & set(headings):
        return True
    if "error" in headings and sum(map(bool, _cells(table, "error"))) < len(table.rows) / 2:
        return "path" in headings or any(map(_BESIDE.fullmatch, set(headings) - {"error"}))
    chances = (table.cells(n) for n, name in enumerate(headings) if name.startswith("confidence"))
    has_chances = any(any(map(_FRACTION.fullmatch, cells)) for cells in chances)
    return has_chances or {"path", "score"} <= set(headings)


def columns_beside_answers(table: Table) -> set[int]:
    return {n for n, heading in enumerate(table.headings) if _BESIDE.fullmatch(plain(heading))}


def rows_without_answer(table: Table) -> set[int]:
    """Those that the model declined, or could not read."""
    causes = zip(_cells(table, "declined"), _cells(table, "error"), strict=True)
    return {row for row, cells in enumerate(causes) if any(cells)}


def _cells(table: Table, heading: str) -> list[str]:
    columns = table.matching((heading,))
    return table.cells(columns[0]) if columns else [""] * len(table.rows)
