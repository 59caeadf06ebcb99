"""A DataFrame, a Parquet file or JSON lines as the rows of a label table."""

import json
from pathlib import Path
from typing import Any

from firstsight.data.dataset import is_missing
from firstsight.data.tables.columns import Rows, read_text
from firstsight.errors import damage_in, import_extra
from firstsight.utils.text import composed


def is_frame(data: object) -> bool:
    """Of pandas, Polars or Arrow."""
    return hasattr(data, "columns") and not isinstance(data, type)


def frame_rows(frame: Any) -> Rows:
    """The header, then each row as text."""
    import narwhals

    with damage_in("The DataFrame", "a table"):
        if any(getattr(getattr(frame, "index", None), "names", ())):  # as after set_index("image")
            frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
        table = narwhals.from_native(frame, eager_only=True)
    return [(line, [*map(_text, row)]) for line, row in enumerate([table.columns, *table.rows()])]


def parquet_rows(path: Path) -> Rows:
    parquet = import_extra("pyarrow.parquet", "parquet", "A Parquet table")
    with damage_in(path, "a Parquet table"):
        return frame_rows(parquet.read_table(path))


def json_rows(path: Path) -> Rows:
    """An object on each line, as in Hugging Face's metadata.jsonl."""
    with damage_in(path, "JSON with an object on each line"):
        lines = enumerate(read_text(path).split("\n"), start=1)
        objects = [(number, json.loads(line)) for number, line in lines if line.strip()]
        headings = list(dict.fromkeys(key for _, fields in objects for key in fields.keys()))  # noqa: SIM118
    return [(0, headings)] + [(n, [_text(o.get(key)) for key in headings]) for n, o in objects]


def _text(value: Any) -> str:
    """A column of whole numbers turns to floats once it has a gap."""
    if isinstance(value, list) and len(value) <= 1:
        value = next(iter(value), None)
    if is_missing(value):
        return ""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return composed(str(value).strip())
