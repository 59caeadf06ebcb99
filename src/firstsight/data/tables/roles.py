"""Which of a table's columns hold the labels and the splits."""

import re
from collections.abc import Collection

from firstsight.data.dataset import Layout
from firstsight.data.id_columns import holds_ids
from firstsight.data.labels import (
    SPLIT_NAMES,
    TEST,
    TRAIN,
    UNASSIGNED,
    TagSet,
    names_in,
    split_in,
    words_in,
)
from firstsight.data.tables.columns import LABEL_HEADINGS, Question, Table, plain
from firstsight.data.tables.ticks import YES_OR_NO, ticked_tags, ticks_in
from firstsight.data.tables.votes import ANNOTATOR_HEADINGS
from firstsight.data.typed_numbers import read_numbers
from firstsight.errors import FirstsightError
from firstsight.findings import NOTE, collect_findings, pass_on, warn
from firstsight.utils.text import some_of

_TRUTH = YES_OR_NO | {"": False}
_PRESENCE_HEADINGS = ("confidence|(is)?present|presence",)
_NOTE_HEADINGS = ("(remark|note|comment)s?",)
_SURE_SPLIT_HEADING = re.compile("split|set|subset|partition")
_SPLIT_WORD = re.compile("splits?|set|subset|partition|k?fold|usage")


def find_splits(
    table: Table, flag: str | None, taken: Collection[int]
) -> tuple[list[str], set[int]]:
    """Each row's split, and the column that gave them."""
    if flag and flag.lower() != "none":
        name, _, value = flag.partition("=")
        column = table.named(name, "--split-column")
        return (
            _held_out(table, column, value) if value else _splits(table, column, is_sure=True)
        ), {column}
    free = [column for column in range(len(table.headings)) if column not in taken]
    if flag:
        return [UNASSIGNED] * len(table.rows), {i for i in free if _tells_of_splits(table, i)}
    for column in sorted(
        free, key=lambda i: not _SURE_SPLIT_HEADING.fullmatch(plain(table.headings[i]))
    ):
        heading = table.headings[column]
        is_usual = bool(_SURE_SPLIT_HEADING.fullmatch(plain(heading)))
        has_names = any(cell.lower() in SPLIT_NAMES for cell in set(table.cells(column)))
        splits = _splits(table, column, is_sure=is_usual and has_names)
        if splits and (is_usual or len(set(splits) - {UNASSIGNED}) > 1):
            if not is_usual:
                message = f"The splits are taken from the column {heading!r}."
                warn("guessed-column", message, "To ignore it, use --split-column none.")
            return splits, {column}
    unused = {i for i in free if _tells_of_splits(table, i) and len(set(table.cells(i)) - {""}) > 1}
    for column in sorted(unused):
        heading = table.headings[column]
        values = sorted(set(table.cells(column)) - {""})
        message = f"The column {heading!r} ({some_of(values)}) may give splits, and is not used."
        advice = f"To test on one value's rows, use --split-column '{heading}={values[-1]}'."
        warn("unused-column", message, advice)
    return [UNASSIGNED] * len(table.rows), unused


def find_labels(table: Table, layout: Layout, taken: Collection[int]) -> tuple[list[str], set[int]]:
    """Each row's label, and the columns that gave them."""
    if flag := layout.label_column:
        return _with_absences(table, table.named(flag, "--label-column"))
    if questions := [i for i, name in enumerate(table.headings) if isinstance(name, Question)]:
        if len(questions) > 1:
            raise FirstsightError(
                f"{table.path} answers several questions: "
                f"{some_of(table.headings[i] for i in questions)}. Choose one with --label-column."
            )
        return table.cells(questions[0]), set(questions)
    headed = [i for i in table.matching(LABEL_HEADINGS) if i not in taken]
    if headed and not any(any(table.cells(i)) for i in headed):
        if table.is_own:
            return table.cells(headed[0]), {headed[0]}
        raise FirstsightError(
            f"The column {table.headings[headed[0]]!r} of {table.path} is empty. If another one "
            "holds the labels, name it with --label-column."
        )
    others = [i for i in range(len(table.headings)) if i not in taken and any(table.cells(i))]
    ticks = [i for i in others if ticks_in(table, i) is not None]
    if table.has_header and len(ticks) > 1 and set(headed) <= set(ticks):
        with collect_findings() as strays:
            labels = ticked_tags(table, ticks)
        is_one_hot = sum(len(names_in(tags)) != 1 for tags in labels) <= len(labels) / 10
        are_all_there_is = not headed and len(ticks) >= len(others) - len(ticks)
        if is_one_hot or are_all_there_is or layout.target == "tags":
            pass_on(strays)
            names = some_of(table.headings[i] for i in ticks)
            warn("guessed-column", f"The labels are read from a column for each: {names}.")
            return labels, set(ticks)
    candidates = [i for i in headed if i in others] or others
    if len(candidates) > 1:
        asides = table.matching(ANNOTATOR_HEADINGS) + table.matching(_NOTE_HEADINGS)
        candidates = [i for i in candidates if i not in asides]
    if len(candidates) > 1 and not table.has_header:  # such as a label, and then a box's corners
        candidates = [i for i in others if not all(map(_is_number, table.cells(i)))]
    if len(candidates) > 1:
        candidates = _numbers_beside_ids(table, candidates)
    if len(candidates) != 1:
        numbered = (
            "" if table.has_header else f" Its first row is: {some_of(table.rows[0][1], 20)}."
        )
        raise FirstsightError(
            f"Which column of {table.path} holds the labels? Name it with --label-column. "
            f"The columns are: {some_of(table.headings, 20)}.{numbered}"
        )
    if not headed and (table.has_header or len(others) > 1):
        heading = table.headings[candidates[0]]
        message = f"The labels are taken from the column {heading!r}, as no other could hold them."
        advice = "To confirm that, name it with --label-column."
        warn("guessed-column", message, advice, NOTE)
    return _with_absences(table, candidates[0])


def _numbers_beside_ids(table: Table, columns: list[int]) -> list[int]:
    """Those that hold no IDs, if they all hold numbers, as in image,plant,height."""
    rest = [column for column in columns if not holds_ids(table, column)]
    cells = {cell for column in rest for cell in table.cells(column)}
    return rest if len(read_numbers(cells)) > len(cells) / 2 else columns


def _tells_of_splits(table: Table, column: int) -> bool:
    heading = table.headings[column]
    values = {cell.lower() for cell in table.cells(column)}
    is_yes_or_no = bool(split_in(heading)) and values <= _TRUTH.keys()
    has_names = len({split_in(value) for value in values} - {UNASSIGNED}) > 1 and len(values) < 10
    return is_yes_or_no or has_names or any(map(_SPLIT_WORD.fullmatch, words_in(heading)))


def _splits(table: Table, column: int, is_sure: bool) -> list[str]:
    """From names of splits, or from yes and no under a heading such as is_valid."""
    heading, cells = table.headings[column], table.cells(column)
    values, asked = set(cells) - {""}, split_in(heading)
    is_question = (
        is_sure or words_in(heading)[:1] == ["is"] or plain(heading) in ("holdout", "heldout")
    )
    if asked and is_question and all(value.lower() in _TRUTH for value in values):
        otherwise = TEST if asked == TRAIN else TRAIN
        return [asked if _TRUTH[cell.lower()] else otherwise for cell in cells]
    split_of = {value: split_in(value) for value in sorted(values)[:20]}
    odd = sorted(value for value in values if not split_of.get(value))
    if odd and is_sure:
        raise FirstsightError(
            f"{table.path}: the column {heading!r} holds {some_of(odd)}, and not only train, val "
            f"and test. To test on one value's rows, use --split-column '{heading}={odd[-1]}', or "
            "to ignore it, --split-column none."
        )
    return [] if odd else [split_of.get(cell, UNASSIGNED) for cell in cells]


def _held_out(table: Table, column: int, value: str) -> list[str]:
    cells = [cell.casefold() for cell in table.cells(column)]
    if value.casefold() not in cells:
        raise FirstsightError(
            f"--split-column asks for {value!r}, but the column {table.headings[column]!r} holds "
            f"{some_of(sorted(set(table.cells(column))), 10)}."
        )
    return [TEST if cell == value.casefold() else TRAIN for cell in cells]


def _with_absences(table: Table, column: int) -> tuple[list[str], set[int]]:
    """As in Open Images, a row may say that its tag is absent. A tag with no row is unknown."""
    labels = table.cells(column)
    for other in table.matching(_PRESENCE_HEADINGS)[:1]:
        meaning = ticks_in(table, other)
        if other != column and meaning and False in meaning.values():
            tags = set(labels) - {""}
            says = {
                (tag, tick): TagSet.of(
                    [tag] if tick else [], tags if tick is None else tags - {tag}
                )
                for tag in {*tags, ""}
                for tick in (True, False, None)
            }
            ticks = map(meaning.__getitem__, table.cells(other))
            return [says[pair] for pair in zip(labels, ticks, strict=True)], {column, other}
    return labels, {column}


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+\d.eE]*", cell))
