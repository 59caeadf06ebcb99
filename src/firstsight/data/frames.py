"""A DataFrame or a Parquet file as the rows of a label table. Neither library is required."""

from pathlib import Path
from typing import Any

from firstsight.data.columns import Rows
from firstsight.data.dataset import composed, is_missing
from firstsight.errors import damage_in, import_extra


def is_frame(data: object) -> bool:
    """Of pandas, Polars or Arrow."""
    return hasattr(data, "columns") and not isinstance(data, type)


def frame_rows(frame: Any) -> Rows:
    """The header, then each row as text."""
    if any(getattr(getattr(frame, "index", None), "names", ())):  # as after set_index("image")
        frame = frame.reset_index(allow_duplicates=True)
    if hasattr(frame, "iloc"):  # by place, since pandas lets two columns share a name
        headings, columns = frame.columns, [column.to_list() for _, column in frame.items()]
    else:
        headings = getattr(frame, "column_names", frame.columns)
        columns = [_values(frame[heading]) for heading in headings]
    rows = [headings, *zip(*columns, strict=True)]
    return [(line, list(map(_text, cells))) for line, cells in enumerate(rows)]


def parquet_rows(path: Path) -> Rows:
    parquet = import_extra("pyarrow.parquet", "parquet", "A Parquet table")
    with damage_in(path, "a Parquet table"):
        return frame_rows(parquet.read_table(path))


def _values(column: Any) -> list[Any]:
    return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()


def _text(value: Any) -> str:
    """A column of whole numbers turns to floats once it has a gap."""
    if is_missing(value):
        return ""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return composed(str(value).strip())
