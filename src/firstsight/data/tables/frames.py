"""A DataFrame, a Hub data set, Parquet or Arrow, as the rows of a label table."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np
from PIL import Image

from firstsight.data.dataset import is_missing
from firstsight.data.labels import TagSet
from firstsight.data.tables.columns import UNANSWERED, Rows
from firstsight.errors import damage_in, import_extra
from firstsight.utils.text import composed

_ROWS_IN_PEEK = 200
_LISTS = list, tuple, set, np.ndarray


class Embedded(str):
    """A cell that holds an image itself. As text it is a name for that image."""

    content: bytes | Image.Image

    @classmethod
    def of(cls, name: str, content: bytes | Image.Image) -> Self:
        cell = cls(name)
        cell.content = content
        return cell


def is_frame(data: object) -> bool:
    """Of pandas, Polars, Arrow or Hugging Face's datasets."""
    has_columns = hasattr(data, "columns") or hasattr(data, "column_names")
    return has_columns and not isinstance(data, type)


def frame_rows(frame: Any, prefix: str = "") -> Rows:
    """The header, then each row as text. Embedded images' names start with the `prefix`."""
    import narwhals

    with damage_in("The DataFrame", "a table"):
        if isinstance(frame, Mapping):  # a DatasetDict
            parts = {split: frame_rows(part, f"{split}/") for split, part in frame.items()}
            body = [(n, [*row, split]) for split, rows in parts.items() for n, row in rows[1:]]
            return [(0, [*next(iter(parts.values()))[0][1], "split"]), *body]
        if hasattr(frame, "with_format"):  # its Arrow table leaves the images undecoded
            frame = frame.with_format("arrow")[:]
        if any(getattr(getattr(frame, "index", None), "names", ())):  # as after set_index("image")
            frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
        table = narwhals.from_native(frame, eager_only=True)
        class_names = _class_names(frame)
        columns = [
            column_cells(values, class_names.get(heading), prefix)
            for heading, values in zip(table.columns, zip(*table.rows(), strict=True), strict=False)
        ]
    header = list(map(as_cell, table.columns))
    return list(enumerate([header, *map(list, zip(*columns, strict=True))]))


def parquet_rows(path: Path, is_peek: bool) -> Rows:
    parquet = import_extra("pyarrow.parquet", "parquet", "A Parquet table")
    with damage_in(path, "a Parquet table"), parquet.ParquetFile(path) as file:
        if is_peek and (batch := next(file.iter_batches(_ROWS_IN_PEEK), None)):
            return frame_rows(import_extra("pyarrow", "parquet", "").table(batch))
        return frame_rows(file.read(), f"{path.stem}/")


def arrow_rows(path: Path, is_peek: bool) -> Rows:
    """Feather is Arrow's file format, and datasets' save_to_disk writes its stream format."""
    ipc = import_extra("pyarrow.ipc", "parquet", "An Arrow table")
    with damage_in(path, "an Arrow table"), path.open("rb") as file:
        reader = ipc.open_file if file.peek(6).startswith(b"ARROW1") else ipc.open_stream
        return frame_rows(reader(file).read_all(), f"{path.parent.name}/{path.stem}/")


def column_cells(values: Sequence[Any], class_names: list[str] | None, prefix: str) -> list[str]:
    """Among lists of tags, an empty list says that there are none, and a gap says nothing."""
    has_lists = any(isinstance(value, _LISTS) for value in values)
    return [
        UNANSWERED if has_lists and value is None else as_cell(value, class_names, f"{prefix}{n}")
        for n, value in enumerate(values)
    ]


def as_cell(value: Any, class_names: list[str] | None = None, place: str = "") -> str:
    if value is UNANSWERED:
        return UNANSWERED
    if isinstance(value, Mapping) and ("bytes" in value or "path" in value):  # the Hub's image
        if not value.get("bytes"):
            return as_cell(value.get("path"))
        name = PurePosixPath(value.get("path") or "").name
        return Embedded.of(f"{place}/{name}".removesuffix("/"), value["bytes"])
    if isinstance(value, bytes) and value.isascii() and value.decode().isprintable():
        value = value.decode()
    if isinstance(value, bytes | Image.Image):
        return Embedded.of(place, value)
    if isinstance(value, _LISTS):
        cells = [as_cell(entry, class_names, place) for entry in value]
        return cells[0] if len(cells) == 1 else TagSet.of(cells) if cells else ""
    if is_missing(value):
        return ""
    # A column of whole numbers turns to floats once it has a gap.
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    if class_names and isinstance(value, int):  # -1 is the Hub's "no label"
        return composed(class_names[value]) if value >= 0 else ""
    return composed(str(value).strip())


def _class_names(frame: Any) -> dict[str, list[str]]:
    """By column, from the note that Hugging Face's datasets leaves in an Arrow schema."""
    notes = getattr(getattr(frame, "schema", None), "metadata", None) or {}
    features = json.loads(notes.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    inner = {
        column: kind[0] if isinstance(kind, list) else kind.get("feature", kind)
        for column, kind in features.items()
    }
    return {column: kind["names"] for column, kind in inner.items() if "names" in kind}
