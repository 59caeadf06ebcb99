"""Joining more labelled images to those that there are."""

import os
from dataclasses import replace

import numpy as np

from firstsight.data.dataset import Dataset
from firstsight.data.labels import MODEL
from firstsight.data.samples import file_of
from firstsight.data.tables.reading import NO_ROW
from firstsight.findings import warn
from firstsight.utils.text import counted, some_of


def with_added(parts: list[Dataset], added: Dataset) -> list[Dataset]:
    """The added files go by their whole paths."""
    names = [
        path or f"{len(parts) + 1}/{name}"
        for path, name in zip(_paths(added), added.names, strict=True)
    ]
    added = replace(
        added,
        names=np.array(names, object),
        labels=replace(added.labels, is_added=np.full(len(added), True, object)),
        skipped=[skip for skip in added.skipped if skip.reason != NO_ROW],
    )
    return with_later(parts, added)


def with_later(parts: list[Dataset], later: Dataset) -> list[Dataset]:
    """A file that came before keeps its place, and takes the later label if that was added.

    But a person's label always stands over a model's answer.
    """
    row_of = {path: row for row, path in enumerate(_paths(later)) if path}
    is_new, is_known, updated = np.ones(len(later), bool), later.labels.is_known, []
    overruled = []
    for part in parts:
        labels = part.labels.copy()
        for row, path in enumerate(_paths(part)):
            if (theirs := row_of.get(path or "")) is None:
                continue
            is_new[theirs], giver = False, later.labels.given_by[theirs]
            is_better = later.labels.is_added[theirs]
            if (giver == MODEL) != (labels.given_by[row] == MODEL):
                is_better = giver != MODEL
                if not is_better and labels.values[row] not in (None, later.labels.values[theirs]):
                    overruled.append(part.names[row])
            if is_known[theirs] and (is_better or labels.values[row] is None):
                labels.values[row], labels.given_by[row] = later.labels.values[theirs], giver
                labels.is_added[row] = later.labels.is_added[theirs]
        updated.append(replace(part, labels=labels))
    if overruled:
        message = (
            f"A person's label is kept for {counted(len(overruled), 'image')} whose row among a "
            f"model's answers differs: {some_of(overruled, 3)}."
        )
        advice = "If a person has checked every row, use --keep answers."
        warn("answers-differ", message, advice, images=overruled)
    return [*updated, later.take(is_new)]


def _paths(dataset: Dataset) -> list[str | None]:
    if isinstance(dataset.items, np.ndarray):
        return [None] * len(dataset)
    return [os.path.abspath(file) if file else None for file in map(file_of, dataset.items)]  # noqa: PTH100
