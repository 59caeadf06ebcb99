"""MXNet's .lst, as im2rec writes it: an index, one or more numbers, and a path, between tabs."""

from pathlib import Path

from firstsight.data.tables.columns import Rows, read_text
from firstsight.data.tables.frames import as_cell
from firstsight.errors import damage_in

SUFFIX = ".lst"


def lst_rows(path: Path, is_peek: bool) -> Rows:
    lines = [line.strip().split("\t") for line in read_text(path, is_peek).splitlines()]
    lines = [cells for cells in lines if len(cells) > 1]
    with damage_in(path, "MXNet's list"):
        numbers = [list(map(float, cells[1:-1])) for cells in lines]
        if all(map(_holds_boxes, numbers)):
            labels = [[_classes_of_boxes(some)] for some in numbers]
        else:
            labels = [list(map(as_cell, some)) for some in numbers]
        (count,) = set(map(len, labels))
    headings = ["label"] if count == 1 else [f"label {number + 1}" for number in range(count)]
    rows = [[as_cell(cells[-1]), *some] for cells, some in zip(lines, labels, strict=True)]
    return list(enumerate([["image", *headings], *rows]))


def _holds_boxes(numbers: list[float]) -> bool:
    """Then the first two are the lengths of a header and of a box, which begins with its class."""
    if len(numbers) < 2 or not all(number.is_integer() for number in numbers[:2]):
        return False
    header, box = numbers[:2]
    return 2 <= header <= len(numbers) and box >= 5 and (len(numbers) - header) % box == 0


def _classes_of_boxes(numbers: list[float]) -> str:
    return as_cell(sorted(set(numbers[int(numbers[0]) :: int(numbers[1])])))
