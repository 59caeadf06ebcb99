"""Whether a column of labels holds measurements, grades, or only the numbers of classes."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

from firstsight.data.dataset import Dataset, Layout, Skipped
from firstsight.data.label_names import is_placeholder
from firstsight.data.labels import FOLDER, GRADES, NUMBERS, Labels, TagSet, words_in
from firstsight.data.typed_numbers import TypedNumber, are_an_index, read_numbers
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, warn
from firstsight.utils.text import counted, some_of

# Each is tried on the words of the heading.
_OF_CLASSES = re.compile(
    "labels?|class(es)?|categor(y|ies)|tags?|genres?|ids?|code|species|breed|type|kind|digit|idx"
    "|index|diagnosis|dx|choices?|cluster|sku"
)
_OF_GRADES = re.compile("grades?|grading|severity|stage|level|rating|stars")
_OF_MEASUREMENTS = re.compile(
    "counts?|n|num|total|age|years?|months?|days?|hours?|price|cost|weight|mass|length|width|height"
    "|depth|diameter|thickness|area|volume|yield|biomass|temperature|angle|distance|speed|density"
    "|percent(age)?|pct|concentration|calories|value|reading|measurement|score|amount|quantity"
    "|kg|mg|g|mm|cm|ml|ppm|usd|eur|kcal"
)
_BLANK = re.compile(r"na|n\.?[ad]\.?|none|missing|[-–.]+|#div/0!|#num!", re.IGNORECASE)
_FEW_VALUES, _MOST_GRADES = 20, 12
_MOSTLY = 0.8  # of the cells, that must be numbers
_WHICH = "Settle it with --target numbers, --target grades or --target classes."


def as_numbers(dataset: Dataset, layout: Layout, known: Collection[str]) -> Dataset | None:
    """With a float for each label, if they are measurements. `known` names are classes."""
    labels = dataset.labels
    if layout.target not in (None, NUMBERS):
        return None
    cells = _cells(labels, layout)
    numbers = read_numbers(cells)
    if layout.target is None and (known or _kind_of(labels, cells, numbers) != NUMBERS):
        return None
    if sum(cells[cell] for cell in numbers) < cells.total() / 2:
        examples = some_of((repr(cell) for cell in cells if cell not in numbers), 3)
        raise FirstsightError(f"The labels must be numbers, and most are not: {examples}.")
    if layout.merge:
        raise FirstsightError("--merge joins classes, and these labels are numbers.")
    if layout.target is None:
        what = f"The column {labels.heading!r} holds" if labels.heading else "The labels are"
        advice = "If they only name classes, use --target classes."
        warn("numbers", f"{what} numbers, so the model predicts a number.", advice, NOTE)
    measured = {cell: one.value for cell, one in numbers.items() if not one.is_bound}
    values = [v if isinstance(v, float) else measured.get(str(v)) for v in labels.values]
    unread = {
        name: str(label)
        for name, label in zip(dataset.names, labels.values, strict=True)
        if str(label) in cells and str(label) not in measured
    }
    if unread:
        examples = some_of((f"{cell!r} for {name}" for name, cell in unread.items()), 3)
        message = f"Left out, as not an exact number: {counted(len(unread), 'label')} ({examples})."
        warn("not-a-number", message, "To use such a row, type one number in it.", images=unread)
    dataset = dataset.relabelled(values)
    return replace(
        dataset,
        labels=replace(dataset.labels, read_as=NUMBERS, unit=_unit_of(numbers) or labels.unit),
        skipped=dataset.skipped + [Skipped(name, "its label is not a number") for name in unread],
    )


def are_grades(labels: Labels, layout: Layout) -> bool:
    if layout.target:
        return layout.target == GRADES
    cells = _cells(labels, layout)
    if _kind_of(labels, cells, read_numbers(cells)) != GRADES:
        return False
    message = "The labels are grades, so their order is used."
    warn("grades", message, "If they have no order, use --target classes.", NOTE)
    return True


def names_a_quantity(heading: str) -> bool:
    return any(_OF_MEASUREMENTS.fullmatch(w) or _OF_GRADES.fullmatch(w) for w in words_in(heading))


def _cells(labels: Labels, layout: Layout) -> Counter[str]:
    """The labels that say something, apart from those that are floats already."""
    cells = Counter(str(v) for v in labels.values if not isinstance(v, float | None))
    for cell in list(cells):
        if is_placeholder(cell) or _BLANK.fullmatch(cell) or cell in layout.ignore_label:
            del cells[cell]
    return cells


def _kind_of(labels: Labels, cells: Counter[str], numbers: dict[str, TypedNumber]) -> str | None:
    """Numbers, grades, or None for classes and tags."""
    types = set(map(type, labels.values[labels.is_known]))
    if labels.read_as in (NUMBERS, GRADES):  # as a file that `embed` wrote says
        return labels.read_as
    if float in types:
        return NUMBERS
    if types & {int, bool, TagSet} or FOLDER in labels.origins[labels.is_known]:
        return None
    sizes = Counter[float]()
    for cell, number in numbers.items():
        sizes[number.value] += cells[cell]
    if len(sizes) < 3 or sizes.total() < _MOSTLY * cells.total():
        return None
    words = words_in(labels.heading)
    names_classes = any(map(_OF_CLASSES.fullmatch, words[-1:]))
    is_few = len(sizes) <= min(_FEW_VALUES, sizes.total() / 3)
    if any(map(_OF_GRADES.fullmatch, words)) and len(sizes) <= min(_MOST_GRADES, sizes.total() / 3):
        return GRADES if len(numbers) == len(cells) else None
    is_measured = not names_classes and any(map(_OF_MEASUREMENTS.fullmatch, words))
    if is_measured:
        return NUMBERS
    units = {number.unit.casefold() for number in numbers.values()} - {""}
    if (names_classes and is_few) or _are_codes_or_tags(cells, units, is_few):
        return None
    if units or not all(value.is_integer() for value in sizes):
        return NUMBERS
    return _kind_of_whole_numbers(sizes, labels.heading, names_classes)


def _are_codes_or_tags(cells: Counter[str], units: set[str], is_few: bool) -> bool:
    """Such as 007, 1a and 2b, or the tags 1,3 and 2,4,5."""
    if any(re.fullmatch(r"0\d+", cell) for cell in cells):
        return True
    if len(units) > 1 and (is_few or all(len(unit) == 1 for unit in units)):
        return True
    lists = [cell.split(",") for cell in cells if re.fullmatch(r"\d\d?(,\d\d?)+", cell)]
    are_ascending = all(int(a) < int(b) for one in lists for a, b in pairwise(one))
    return bool(lists) and are_ascending


def _kind_of_whole_numbers(sizes: Counter[float], heading: str, names_classes: bool) -> str | None:
    """The numbers of classes run from 0 or 1 with few gaps, and each class has several images."""
    are_rare = sum(size == 1 for size in sizes.values()) >= len(sizes) / 5
    if names_classes:
        if are_rare and len(sizes) > _FEW_VALUES:
            message = f"The {len(sizes):,} numbers under {heading!r} are taken as classes."
            warn("numbers", message, "If they are measurements or counts, use --target numbers.")
        return None
    if len(sizes) <= _FEW_VALUES and not are_rare:
        return None
    if min(sizes) < -1 or (are_rare and not are_an_index(sizes) and len(sizes) > _FEW_VALUES / 2):
        return NUMBERS
    if len(sizes) <= _FEW_VALUES or (not heading and not are_rare):
        return None
    raise FirstsightError(
        f"The labels are {len(sizes):,} whole numbers, from {min(sizes):.0f} to {max(sizes):.0f}. "
        f"Are they measurements, or do they name classes? {_WHICH}"
    )


def _unit_of(numbers: dict[str, TypedNumber]) -> str:
    """A cell with no unit is taken to have that of the others, except beside per cent."""
    examples = {
        one.unit.casefold().removesuffix("s") or one.unit: cell for cell, one in numbers.items()
    }
    units = [unit for unit in examples if unit]
    fractions = [cell for cell, one in numbers.items() if not one.unit and 0 < one.value < 1]
    if len(units) > 1 or (units == ["%"] and fractions):
        mixed = [examples[unit] for unit in units] + (fractions if len(units) == 1 else [])
        raise FirstsightError(
            f"The labels are in different units, as in {some_of(map(repr, mixed[:3]))}. "
            "Give them all in one unit."
        )
    return numbers[examples[units[0]]].unit if units else ""
