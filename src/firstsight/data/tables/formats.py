"""From a file to a `Table`. Its format is known by its content, whatever its suffix."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from firstsight.data.dataset import Layout
from firstsight.data.tables import mxnet
from firstsight.data.tables.columns import Rows, Table, as_table, read_table
from firstsight.data.tables.exports import json_rows, with_studio_answers, xml_rows
from firstsight.data.tables.frames import arrow_rows, parquet_rows
from firstsight.data.tables.pixel_columns import holds_pixels, pixel_rows
from firstsight.data.tables.workbooks import workbook_table
from firstsight.errors import FirstsightError
from firstsight.utils.spreadsheet import uncell

_READERS = {
    b"PAR1": parquet_rows,
    b"ARROW1|\xff{4}": arrow_rows,
    rb'(\xef\xbb\xbf)?\s*(\[\s*[{\]]|\{\s*")': json_rows,
    rb"(\xef\xbb\xbf)?\s*<(\?xml|annotations)": xml_rows,
}
_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def table_in(
    path: Path, layout: Layout, is_image: Callable[[str], bool], is_peek: bool = False
) -> Table:
    """A peek may hold only the first rows."""
    with path.open("rb") as file:
        start = file.read(200)
    if start.startswith(_WORKBOOK):
        return workbook_table(path, layout, is_image)
    if reader := _reader_for(path, start):
        (_, headings), *rows = reader(path, is_peek)
        if len(headings) < 2:
            raise FirstsightError(f"{path} needs a column of image names and one of labels.")
        return as_table(path, headings, rows, layout, is_image)
    table = read_table(path, layout, lambda cell: is_image(uncell(cell)), is_peek)
    if table.is_own:  # the labelling page writes its other cells back as they are
        return table
    rows = [(line, list(map(uncell, cells))) for line, cells in table.rows]
    return with_studio_answers(replace(table, rows=rows))


def _reader_for(path: Path, start: bytes) -> Callable[[Path, bool], Rows] | None:
    """None for an ordinary table of text."""
    for signature, reader in _READERS.items():
        if re.match(signature, start):
            return reader
    if path.suffix.lower() == mxnet.SUFFIX and re.match(rb"(\xef\xbb\xbf)?\d+\t-?\d", start):
        return mxnet.lst_rows
    return pixel_rows if holds_pixels(path) else None
