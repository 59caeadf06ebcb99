"""CSV that a spreadsheet shows as text, and does not run."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

_FORMULA = tuple("=+-@")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, but not behind an apostrophe."""
    if not isinstance(value, str):
        return _rounded(value) if isinstance(value, float) else value
    text = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), value)
    return f"'{text}" if text.lstrip("'").lstrip().startswith(_FORMULA) else text


def _rounded(value: float) -> float:
    """To six decimals, or six digits of a small measurement."""
    return round(value, 6) if abs(value) > 0.1 else float(f"{value:.6g}")


def uncell(text: str) -> str:
    """Takes off the apostrophe that `cell` puts on."""
    return (
        text[1:]
        if text.startswith("'") and text.lstrip("'").lstrip().startswith(_FORMULA)
        else text
    )


def write_csv(file: TextIO, rows: Sequence[Mapping[str, Any]]) -> None:
    """The rows all have the same keys."""
    writer = csv.writer(file)
    writer.writerows(rows[:1])
    writer.writerows(map(cell, row.values()) for row in rows)
