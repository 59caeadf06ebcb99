"""Splits that are given as lists of names, such as meta/train.txt and meta/test.txt."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from firstsight.data.dataset import Dataset
from firstsight.data.files.names import FileFinder
from firstsight.data.files.walk import Listing
from firstsight.data.labels import TRAIN, split_in
from firstsight.data.tables.columns import read_text
from firstsight.errors import FirstsightError
from firstsight.findings import warn
from firstsight.utils.text import composed, some_of


def with_split_lists(dataset: Dataset, root: Path, listing: Listing) -> Dataset:
    """They are used if there is one for each split, and no image is in two."""
    names = [name for name in listing.tables if split_in(Path(name).stem)]
    if len(names) < 2 or dataset.labels.splits.any():
        return dataset
    files = FileFinder(root, list(dataset.names))
    lists = {name: images for name in names if (images := _listed(root / name, files))}
    split_of = {image: split_in(Path(n).stem) for n, images in lists.items() for image in images}
    are_apart = len(split_of) == sum(map(len, lists.values()))
    if are_apart and {TRAIN} < set(split_of.values()):
        warn("layout", f"The splits are taken from {some_of(lists)}.")
        splits = dataset.labels.splits.copy()
        splits[:] = [split_of.get(name, "") for name in dataset.names]
        return replace(dataset, labels=replace(dataset.labels, splits=splits))
    if lists:
        message = (
            f"These lists do not give each image one split, and are not used: {some_of(lists)}."
        )
        warn("unused-table", message, "Leave out the extra ones with --exclude.")
    return dataset


def _listed(path: Path, files: FileFinder) -> set[str]:
    """Each line is a name, perhaps with a label after it. Empty if it is no such list."""
    with suppress(FirstsightError, OSError):
        lines = [composed(line.strip()) for line in read_text(path).splitlines() if line.strip()]
        found = [
            files.find(line) or files.find(line.replace(",", " ").split(" ")[0]) for line in lines
        ]
        if sum(len(names) == 1 for names in found) > 0.9 * len(lines):
            return {names[0] for names in found if len(names) == 1}
    return set()
