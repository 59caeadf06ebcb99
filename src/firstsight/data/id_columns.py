"""Columns such as `patient` or `plant`, which tell which rows belong together.

Grouping by a column of many small groups costs little even when it was not needed, so any such
column is used. One of few, large groups is used only if its heading names a source of images.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from firstsight.data.dataset import Dataset
from firstsight.data.labels import CLASSES, GRADES, Labels, words_in
from firstsight.data.numbers import names_a_quantity
from firstsight.data.tables.columns import Table, plain
from firstsight.findings import NOTE, warn
from firstsight.utils.groups import united
from firstsight.utils.text import some_of

_SOURCE = re.compile(
    "patient|subject|group|session|site|location|camera|hospital|cent(er|re)|scanner|device|"
    "video|sequence|seq|scene|batch|lot|slide|lesion|study|specimen|person|participant|case|"
    "individual|donor|serial|wafer|plate|deployment|station|visit|exam|series|tile|clip"
)
_ID_ENDING = f"{_SOURCE.pattern}|id|uid|no|nr|num|number|name|code|key"  # patient_age is no ID
_OF_THE_LABELLING = re.compile("annotat|leadtime|createdat|updatedat|predicted")
_CODE = re.compile(r"[\w-]*\d")
_MANY_GROUPS, _LARGEST_SHARE, _SMALL_GROUP = 12, 0.15, 50
_ENOUGH_GROUPS, _FEWEST_GROUPS, _FEWEST_IN_CLASS = 10, 5, 2


def id_cells(table: Table, rows: Sequence[int], taken: Collection[int]) -> list[dict[str, str]]:
    """For each of those rows, which are one for each image, its cells that may be IDs."""
    columns = {}
    for column in sorted(set(range(len(table.headings))) - set(taken)):
        heading = table.headings[column]
        cells = [table.rows[row][1][column] for row in rows]
        sizes = Counter(filter(None, cells))
        repeats = sizes.total() - len(sizes) >= len(cells) / 10
        is_small = repeats and _are_many_and_small(list(sizes.values()))
        if (_names_a_source(heading) or is_small) and not _OF_THE_LABELLING.search(plain(heading)):
            columns[heading] = cells
    return [{name: cells[n] for name, cells in columns.items()} for n in range(len(rows))]


def holds_ids(table: Table, column: int) -> bool:
    """By its heading, or as codes such as A7 or 112 that each fill a few rows in a run."""
    heading, cells = table.headings[column], table.cells(column)
    if _names_a_source(heading) or words_in(heading)[-1:] == ["id"]:
        return True
    sizes = Counter(cells)
    runs = 1 + sum(one != other for one, other in pairwise(cells))
    are_codes = all(_CODE.fullmatch(cell) for cell in sizes) and not names_a_quantity(heading)
    are_in_runs = runs <= 1.1 * len(sizes) or not any(map(str.isdecimal, sizes))
    return are_codes and are_in_runs and _are_many_and_small(list(sizes.values()))


def grouped_by_ids(dataset: Dataset, headings: Collection[str] | None = None) -> Dataset:
    """By the columns that leave enough groups. A model's own `headings` need not leave enough."""
    labels, is_own_choice = dataset.labels, headings is None
    found = dict.fromkeys(heading for ids in labels.ids for heading in ids or ())
    columns = {
        heading: np.array([(ids or {}).get(heading) or None for ids in labels.ids], object)
        for heading in found
        if headings is None or plain(heading) in map(plain, headings)
    }
    chosen = _chosen(columns, labels) if is_own_choice else list(columns)
    if not chosen:
        return dataset
    # A group goes by the name in its first column, which another table can match.
    groups = united(*map(columns.__getitem__, chosen))
    name_of = dict[int, str]()
    for heading in chosen:
        for group, cell in zip(groups.tolist(), columns[heading], strict=True):
            if cell is not None:
                name_of.setdefault(group, cell if heading == chosen[0] else f"{heading} {cell}")
    if is_own_choice:
        message = f"Rows with the same {' or '.join(map(repr, chosen))} stay in one split."
        advice = "To choose another column, use --group-column NAME, or none."
        warn("grouped", message, advice, NOTE)
    names = np.array([name_of.get(group) for group in groups.tolist()], object)
    names = np.where([given is None for given in labels.groups], names, labels.groups)
    return replace(dataset, labels=replace(labels, groups=names), grouped_by=tuple(chosen))


def _names_a_source(heading: str) -> bool:
    stems = [re.sub("(?<=...)id$", "", word) for word in words_in(heading)]
    return any(map(_SOURCE.fullmatch, stems)) and bool(re.fullmatch(_ID_ENDING, stems[-1]))


def _are_many_and_small(sizes: Sequence[int] | np.ndarray) -> bool:
    if len(sizes) < _MANY_GROUPS:
        return False
    return bool(max(sizes) <= _LARGEST_SHARE * sum(sizes) and np.median(sizes) <= _SMALL_GROUP)


def _chosen(columns: dict[str, np.ndarray], labels: Labels) -> list[str]:
    """Columns that cut across each other would join every row, so the likeliest go first."""

    def sizes(*headings: str) -> np.ndarray:
        return _usable_sizes(united(*map(columns.__getitem__, headings)), labels)

    counts = {heading: len(sizes(heading)) for heading in columns}
    repeating = [heading for heading in columns if counts[heading] < len(labels.values)]
    sources = sorted(filter(_names_a_source, repeating), key=counts.__getitem__)
    others = [heading for heading in repeating if heading not in sources]
    chosen: list[str] = []
    for heading in sources:
        if len(sizes(*chosen, heading)) >= _ENOUGH_GROUPS:
            chosen.append(heading)
    for heading in sorted(others, key=lambda one: _likeness_to_an_id(columns[one]), reverse=True):
        if _are_many_and_small(sizes(*chosen, heading)):
            chosen.append(heading)
    chosen = chosen or [heading for heading in sources if counts[heading] >= _FEWEST_GROUPS][-1:]
    if not chosen:
        for heading in sources:
            _warn_of_few_groups(heading, columns[heading], labels.values)
    return chosen


def _usable_sizes(groups: np.ndarray, labels: Labels) -> np.ndarray:
    """The groups' sizes, or none if they could not be shared out among the splits."""
    sizes = np.bincount(groups)
    is_usable = sizes.max() <= len(groups) / 2
    if labels.read_as in (CLASSES, GRADES):
        pairs = set(zip(labels.values, groups.tolist(), strict=True))
        groups_in_class = Counter(label for label, _ in pairs)
        is_usable &= np.median(list(groups_in_class.values())) >= _FEWEST_IN_CLASS
    return sizes if is_usable else sizes[:0]


def _likeness_to_an_id(cells: np.ndarray) -> tuple[float, float, int]:
    """A subject's images tend to have names that follow each other, and are seldom alone."""
    sizes = Counter(cell for cell in cells if cell is not None)
    in_a_row = sum(a is not None and a == b for a, b in pairwise(cells))
    repeats = max(1, sizes.total() - len(sizes))
    alone = sum(size == 1 for size in sizes.values())
    return round(2 * in_a_row / repeats), -round(10 * alone / len(sizes)), len(sizes)


def _warn_of_few_groups(heading: str, cells: np.ndarray, labels: np.ndarray) -> None:
    values = sorted(set(cells) - {None})
    is_the_label = len(set(zip(cells, labels, strict=True))) == len(values) == len(set(labels))
    if len(values) > 1 and not is_the_label:
        message = (
            f"The column {heading!r} ({some_of(values)}) leaves too few groups to split by, "
            "so the accuracy holds only for these."
        )
        advice = f"To test on a new one, use --split-column '{heading}={values[-1]}'."
        warn("few-groups", message, advice)
