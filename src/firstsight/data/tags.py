"""Several labels for one image: how cells hold them, and whether a column does."""

import ast
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from firstsight.data.dataset import Dataset, Skipped
from firstsight.data.labels import (
    FOLDER,
    TABLE,
    TAGS,
    TagSet,
    names_in,
)
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, warn
from firstsight.utils.text import some_of

_FEW, _MANY = 0.02, 0.05  # shares of the rows with several labels: mistakes, or else tags
_WHICH = "Settle it with --target tags or --target classes."


def split_cell(cell: str, separator: str | None) -> TagSet:
    """A list that was printed, as in ['a', 'b'], is split whatever the separator."""
    if isinstance(cell, TagSet):
        return cell
    if re.fullmatch(r"\[.*\]", cell):
        with suppress(ValueError, SyntaxError):  # NumPy prints no commas
            listed = ast.literal_eval(re.sub(r"(['\"])\s+(['\"])", r"\1, \2", cell))
            return TagSet.of(str(name).strip() for name in listed)
        cell, separator = cell[1:-1], "," if "," in cell else " "
    return TagSet.of(map(str.strip, cell.split(separator) if separator else [cell]))


def separator_of(cells: Counter[str], is_asked_for: bool = False) -> str | None:
    """What parts the tags in these cells, or None if each cell is one label."""
    for separator in ";|, ":
        parts = {cell: [p for p in map(str.strip, cell.split(separator)) if p] for cell in cells}
        if not (several := [cell for cell in cells if len(parts[cell]) > 1]):
            continue
        if is_asked_for and separator != " ":
            return separator
        uses = Counter(part for names in parts.values() for part in set(names))
        is_ragged = len({len(names) for names in parts.values()}) > 1
        if separator in ";|":  # unless each is a path down a taxonomy
            is_path = not is_ragged and len({names[-1] for names in parts.values()}) == len(cells)
            return None if is_path else separator
        # Tags also stand alone, or make more combinations than there are tags. Names do neither.
        combined = [cell for cell in several if all(part in cells for part in parts[cell])]
        stand_alone = 2 * sum(map(cells.__getitem__, combined)) >= sum(cells[c] for c in several)
        recur = sum(all(uses[part] > 1 for part in parts[cell]) for cell in several)
        if separator == ",":
            if stand_alone or (is_ragged and recur > len(several) / 2):
                return separator
        elif (stand_alone and len(combined) > 1) or (is_ragged and len(cells) > 1.5 * len(uses)):
            return separator
        elif stand_alone or (is_ragged and len(cells) > len(uses)):
            if is_asked_for:
                return separator
            example = (combined or several)[0]
            raise FirstsightError(f"Is {example!r} one class, or several labels? {_WHICH}")
    return None


def with_target(dataset: Dataset, target: str | None, known: Collection[str]) -> Dataset:
    """Its labels are all tags, or else all single classes. The whole column decides.

    A `known` class is one name, whatever is in it. So is a folder's.
    """
    labels = dataset.labels
    whole = {*known, *labels.values[labels.origins == FOLDER]}
    cells = Counter(value for value in labels.values if type(value) is str and value not in whole)
    if target == "classes":
        return _as_classes(dataset, list(labels.values))
    separator = separator_of(cells, target == "tags")
    split = {cell: split_cell(cell, separator) for cell in cells}
    values = [split.get(value, value) if type(value) is str else value for value in labels.values]
    odd = [v for v in values if isinstance(v, TagSet) and len(v.present) != 1]
    share = len(odd) / max(1, labels.is_known.sum())
    if target is None and (len(odd) <= 2 or share < _FEW):
        # A rare name with a separator in it, whose parts are no classes, is a class.
        alone = {str(v) for v in values if v is not None and len(names_in(v)) == 1}
        are_names = [isinstance(v, TagSet) and not v.present & alone for v in values]
        both = zip(labels.values, values, are_names, strict=True)
        return _as_classes(dataset, [old if is_name else new for old, new, is_name in both])
    if target is None:
        example = repr(str(max(odd, key=len)))
        which = f"{len(odd):,} of the {len(values):,} images have several labels or none"
        if share < _MANY:
            raise FirstsightError(f"{which}, as in {example}. Are they mistakes? {_WHICH}")
        advice = "For one class an image, use --target classes."
        warn("tags", f"{which}, as in {example}, so the labels are tags.", advice, NOTE)
    dataset = _as_tags(dataset, values)
    return replace(dataset, labels=replace(dataset.labels, read_as=TAGS))


def _as_tags(dataset: Dataset, values: list[Any]) -> Dataset:
    """An empty cell means no tags, except in a split that has no labels at all."""
    labels = dataset.labels
    has_cells = any(type(value) is str for value in labels.values) or not any(
        value.unknown for value in values if isinstance(value, TagSet)
    )
    is_none = (labels.origins == TABLE) & np.isin(labels.splits, labels.splits[labels.is_known])
    return dataset.relabelled(
        [
            value
            if isinstance(value, TagSet) or (value is None and not (has_none and has_cells))
            else TagSet.of(map(str, names_in(value)))
            for value, has_none in zip(values, is_none, strict=True)
        ]
    )


def _as_classes(dataset: Dataset, values: list[Any]) -> Dataset:
    rows = [row for row, value in enumerate(values) if isinstance(value, TagSet)]
    several = [dataset.names[row] for row in rows if len(values[row].present) > 1]
    if len(several) > len(values) / 2:
        raise FirstsightError(
            f"Most images have several labels ({some_of(several, 2)}), so they are not classes. "
            "Use --target tags, or name one column with --label-column."
        )
    for row in rows:
        values[row] = str(values[row]) if len(values[row].present) == 1 else None
    skipped = dataset.skipped + [Skipped(name, "has more than one label") for name in several]
    return replace(dataset.relabelled(values), skipped=skipped)
