"""Columns such as `patient`, which tell which rows belong together."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from firstsight.data.dataset import Dataset
from firstsight.data.labels import CLASSES, Labels, words_in
from firstsight.data.tables.columns import Table, plain
from firstsight.findings import NOTE, warn
from firstsight.utils.groups import united
from firstsight.utils.text import some_of

_THING = re.compile(
    "patient|subject|group|session|site|location|camera|hospital|cent(er|re)|scanner|device|"
    "video|sequence|seq|scene|batch|lot|slide|lesion|study|specimen|person|participant|case|"
    "individual|donor|serial|wafer|plate|deployment|station|visit|exam|series|tile|clip"
)
_ID_ENDING = f"{_THING.pattern}|id|uid|no|nr|num|number|name|code|key"  # patient_age is no ID
_KIND = re.compile(  # a finer label, or a model's answer, also repeats and keeps its label
    "label|class|categ|species|breed|type|kind|dx|diagnos|genus|variety|taxon|grade"
    "|confidence|predicted|closest|nearest|declined|error|annotat"
)
_ENOUGH_GROUPS, _FEWEST_GROUPS, _FEWEST_IN_CLASS = 10, 5, 2


def id_cells(
    table: Table, rows: Sequence[int], labels: Sequence[Any], taken: Collection[int]
) -> list[dict[str, str]]:
    """For each of those rows, which are one for each image, its cells that look like IDs.

    An ID is known by its heading, or by having many repeated values of one label each.
    """
    columns = {}
    for column in sorted(set(range(len(table.headings))) - set(taken)):
        heading = table.headings[column]
        cells = [table.rows[row][1][column] for row in rows]
        words, sizes = words_in(heading), Counter(filter(None, cells))
        if _KIND.search(plain(heading)) or any(re.fullmatch(r"-?\d*\.\d*[1-9]", c) for c in sizes):
            continue
        stems = [re.sub("(?<=...)id$", "", word) for word in words]
        is_thing = bool(stems) and any(map(_THING.fullmatch, stems))
        is_thing &= bool(stems) and bool(re.fullmatch(_ID_ENDING, stems[-1]))
        repeats = sizes.total() - len(sizes) >= len(cells) / 10
        pairs = {pair for pair in zip(cells, labels, strict=True) if pair[0]}
        keeps_its_label = len(pairs) <= 1.05 * len(sizes) and len(sizes) > 2 * len(set(labels))
        if is_thing or (repeats and (keeps_its_label or words[-1:] == ["id"])):
            columns[heading] = cells
    return [{name: cells[n] for name, cells in columns.items()} for n in range(len(rows))]


def grouped_by_ids(dataset: Dataset, headings: Collection[str] | None = None) -> Dataset:
    """By the columns that leave enough groups. A model's own `headings` need not leave enough."""
    labels, is_own_choice = dataset.labels, headings is None
    found = dict.fromkeys(heading for ids in labels.ids for heading in ids or ())
    columns = {
        heading: np.array([(ids or {}).get(heading) or None for ids in labels.ids], object)
        for heading in found
        if headings is None or plain(heading) in map(plain, headings)
    }
    chosen = _with_enough_groups(columns, labels) if is_own_choice else list(columns)
    if not chosen:
        return dataset
    # A group goes by the name in its coarsest column, which another table can match.
    groups = united(*map(columns.__getitem__, chosen))
    name_of = dict[int, str]()
    for heading in chosen:
        for group, cell in zip(groups.tolist(), columns[heading], strict=True):
            if cell is not None:
                name_of.setdefault(group, cell if heading == chosen[0] else f"{heading} {cell}")
    if is_own_choice:
        message = f"Rows with the same {' or '.join(map(repr, chosen))} stay in one split."
        warn("grouped", message, "To part them, use --group-column none.", NOTE)
    names = np.array([name_of.get(group) for group in groups.tolist()], object)
    names = np.where([given is None for given in labels.groups], names, labels.groups)
    return replace(dataset, labels=replace(labels, groups=names), grouped_by=tuple(chosen))


def _with_enough_groups(columns: dict[str, np.ndarray], given: Labels) -> list[str]:
    """The coarsest first. A column that leaves few groups serves only if no other does."""
    labels = given.values

    def count(*headings: str) -> int:
        """0 if the groups could not be shared out."""
        groups = united(*map(columns.__getitem__, headings))
        in_class = Counter(label for label, _ in set(zip(labels, groups.tolist(), strict=True)))
        sizes = np.bincount(groups)
        are_spread = np.median(list(in_class.values())) >= _FEWEST_IN_CLASS
        is_the_label = in_class.total() == len(sizes) == len(in_class)
        is_usable = (are_spread or given.read_as != CLASSES) and sizes.max() <= len(groups) / 2
        return len(sizes) * bool(is_usable and not is_the_label)

    counts = {heading: count(heading) for heading in columns}
    repeating = sorted((h for h in columns if counts[h] < len(labels)), key=counts.__getitem__)
    chosen: list[str] = []
    for heading in repeating:
        if count(*chosen, heading) >= _ENOUGH_GROUPS:
            chosen.append(heading)
    chosen = chosen or [h for h in repeating if counts[h] >= _FEWEST_GROUPS][-1:]
    for heading in [] if chosen else repeating:
        values = sorted(set(columns[heading]) - {None})
        pairs = set(zip(columns[heading], labels, strict=True))
        if len(values) > 1 and not len(pairs) == len(values) == len(set(labels)):
            message = (
                f"The column {heading!r} ({some_of(values)}) leaves too few groups to split by, "
                "so the accuracy holds only for these."
            )
            advice = f"To test on a new one, use --split-column '{heading}={values[-1]}'."
            warn("few-groups", message, advice)
    return chosen
