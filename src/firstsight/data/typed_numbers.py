"""Numbers as people type them: 37,4 and 1,250, 12% and 3.2 kg."""

import re
from collections.abc import Collection
from statistics import median
from typing import NamedTuple
from unicodedata import normalize

_NUMBER = re.compile(
    r"(?P<bound>[<>≤≥]=?)?\s*(?P<sign>[-+])?\s*(?P<currency>[$€£¥₹])?\s*(?P<late_sign>-)?"
    r"(?P<digits>\d{1,3}([ '’]\d{3})+([.,]\d+)?|\d+([.,]\d+)*\.?|[.,]\d+)"
    r"(?P<exponent>[eE][-+]?\d+)?"
    r"\s*(?P<unit>[%‰°$€£¥₹][^\W\d_]?|[^\W\d_]{1,12}[23]?(/[^\W\d_]{1,6}[23]?)?)?"
)
_AS_IN_ACCOUNTS = re.compile(r"^(?:\((.+)\)|(.*\d)-)$")  # (12.5) and 12.5- are below zero
_IN_THOUSANDS = r"[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}"  # India has 1,25,000


class TypedNumber(NamedTuple):
    value: float
    unit: str
    is_bound: bool  # as in <0.5, which is no measurement


def read_numbers(cells: Collection[str]) -> dict[str, TypedNumber]:
    """Those of a column's cells that are numbers. The whole column settles what 1,250 means."""
    texts = {cell: normalize("NFKC", cell).replace("−", "-").strip() for cell in cells}
    texts = {cell: _AS_IN_ACCOUNTS.sub(r"-\1\2", text) for cell, text in texts.items()}
    matches = {cell: match for cell, text in texts.items() if (match := _NUMBER.fullmatch(text))}
    digits = {cell: re.sub("[ '’]", "", match["digits"]) for cell, match in matches.items()}
    decimal_marks = _decimal_marks(digits.values())
    numbers = {}
    for cell, match in matches.items():
        if (plain := _without_thousands(digits[cell], decimal_marks)) is not None:
            sign = match["late_sign"] or match["sign"] or ""
            value = float(sign + plain + (match["exponent"] or ""))
            unit = match["currency"] or match["unit"] or ""
            if abs(value) < 1e30:
                numbers[cell] = TypedNumber(value, unit, bool(match["bound"]))
    return numbers


def are_an_index(values: Collection[float]) -> bool:
    """Whether distinct whole numbers run from 0 or 1 with few gaps, as those of classes do."""
    return min(values) in (0, 1) and len(values) >= 0.9 * max(values)


def _could_part_thousands(digits: str, mark: str) -> bool:
    return bool(re.fullmatch(_IN_THOUSANDS.format(mark=re.escape(mark)), digits))


def _decimal_marks(column: Collection[str]) -> set[str]:
    """Those that some cell surely uses so, or else the likelier of the point and the comma."""
    decimal, thousands, doubtful = set(), set(), []
    for digits in column:
        marks = re.findall("[.,]", digits)
        thousands.update(marks[:-1])
        if marks and not _could_part_thousands(digits, marks[-1]):
            decimal.add(marks[-1])
        elif len(marks) == 1:
            doubtful.append((marks[0], int(digits[:-4])))
    if decimal or thousands:
        return decimal or {".", ","} - thousands
    # Beside 980, the cell 1.250 is in thousands. Beside 2, it is not.
    whole = [int(digits) for digits in column if digits.isdecimal()]
    if whole and doubtful:
        are_thousands = median(whole) > 10 * median(part for _, part in doubtful)
        return set() if are_thousands else {mark for mark, _ in doubtful}
    return {"."}


def _without_thousands(digits: str, decimal_marks: set[str]) -> str | None:
    """As `float` reads it, or None if its marks make no sense."""
    marks = re.findall("[.,]", digits)
    if not marks:
        return digits
    if _could_part_thousands(digits, marks[-1]) and (marks[1:] or marks[0] not in decimal_marks):
        return digits.replace(marks[-1], "")
    whole, _, fraction = digits.rpartition(marks[-1])
    if marks[1:] and (marks[0] == marks[-1] or not _could_part_thousands(whole, marks[0])):
        return None
    return f"{whole.replace(marks[0], '')}.{fraction}"
