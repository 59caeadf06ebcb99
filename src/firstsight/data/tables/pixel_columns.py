"""Tables that hold their pictures as numbers: in one cell, as FER-2013, or a column for each."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from firstsight.data.tables.columns import Rows
from firstsight.data.tables.frames import Embedded, as_cell
from firstsight.errors import FirstsightError, damage_in

_FEWEST = 64  # numbers in a picture
_MANY_NUMBERS = re.compile(rf"(\d{{1,3}} +){{{_FEWEST - 1}}}")
_HEADING = re.compile(r"pixel[ _]?\d+|\d+x\d+", re.IGNORECASE)
_LONGEST_CELL = 1 << 24


def holds_pixels(path: Path) -> bool:
    with suppress(OSError, UnicodeDecodeError, csv.Error), _lines(path) as lines:
        return bool(_pixel_columns(list(islice(lines, 2))))
    return False


def pixel_rows(path: Path, is_peek: bool) -> Rows:
    with damage_in(path, "a table of pixels"), _lines(path) as lines:
        return with_pictures(enumerate(islice(lines, 100 if is_peek else None), 1), path.name)


def with_pictures(rows: Iterable[tuple[int, list[str]]], name: str) -> Rows:
    """The pixels become one column of pictures. A table that has none is unchanged."""
    first = list(islice(rows := iter(rows), 2))
    if not (columns := _pixel_columns([cells for _, cells in first])):
        return [*first, *rows]
    (line, headings), width = first[0], len(first[0][1])
    others = sorted(set(range(width)) - set(columns))
    found: Rows = [(line, ["image", *(as_cell(headings[column]) for column in others)])]
    sizes = set[tuple[int, int]]()
    for line, cells in chain(first[1:], rows):
        picture = None
        if len(cells) == width:
            picture = _picture(" ".join([cells[column] for column in columns]))
        if picture is None or len(sizes := sizes | {picture.size}) > 1:
            raise FirstsightError(
                f"{name}, row {line}: the pixels must be whole numbers from 0 to 255, and in every "
                "row as many, to fill a square in grey or RGB. Save other images as an .npz."
            )
        cell = Embedded.of(f"{name}/{line}", picture)
        found.append((line, [cell, *(as_cell(cells[column]) for column in others)]))
    return found


@contextmanager
def _lines(path: Path) -> Iterator[Iterator[list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with path.open(encoding="utf-8-sig", newline="") as file:
        separator = max(",;\t", key=file.readline(_LONGEST_CELL).count)
        file.seek(0)
        yield filter(any, csv.reader(file, delimiter=separator))


def _pixel_columns(first_rows: list[list[str]]) -> list[int]:
    if len(first_rows) < 2:
        return []
    headings, cells = first_rows
    headed = [column for column, name in enumerate(headings) if _HEADING.fullmatch(name.strip())]
    if len(headed) >= _FEWEST:
        return headed
    # Other long lists of numbers, such as run-length masks, go under other headings.
    return [
        column
        for column, (heading, cell) in enumerate(zip(headings, cells, strict=False))
        if re.search("pix|im(a)?g", heading, re.I) and "encoded" not in heading.lower()
        if _MANY_NUMBERS.match(cell.strip())
    ][:1]


def _picture(text: str) -> Image.Image | None:
    """Rows run from the top, and a pixel's three colours follow each other."""
    with suppress(ValueError, OverflowError):
        values: Any = np.array(text.split(), np.uint8)
        for channels in (1, 3):
            if (side := isqrt(len(values) // channels)) and side * side * channels == len(values):
                return Image.fromarray(values.reshape(side, side, channels).squeeze())
    return None
