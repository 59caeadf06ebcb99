"""Splits that are given as lists of names, such as meta/train.txt and meta/test.txt."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from firstsight.data.dataset import Dataset
from firstsight.data.files.names import FileFinder
from firstsight.data.files.walk import Listing
from firstsight.data.labels import SPLIT_NAMES, TRAIN, split_in
from firstsight.data.tables.columns import has_image_suffix, read_text
from firstsight.errors import FirstsightError
from firstsight.findings import warn
from firstsight.utils.text import composed, some_of

_SUFFIXES = ".txt", ".csv", ".tsv", ".lst"


def with_split_lists(dataset: Dataset, root: Path, listing: Listing) -> Dataset:
    """They are used if there is one for each split, and no image is in two."""
    names = [n for n in listing.tables if split_in(Path(n).stem) and Path(n).suffix in _SUFFIXES]
    if len(names) < 2 or dataset.labels.splits.any():
        return dataset
    files = FileFinder(root, list(dataset.names))
    read = {name: _listed(root / name, files) for name in names}
    lists = {name: images for name, (images, _) in read.items() if images}
    has_training = TRAIN in (split_in(Path(name).stem) for name in lists)
    for name, (images, stray) in read.items():
        is_plain = Path(name).stem.lower() in SPLIT_NAMES and name.endswith(".txt")
        if not images and (has_image_suffix(stray) or (is_plain and has_training)):
            raise FirstsightError(
                f"{root / name} looks like a list of one split's images, but does not name these"
                f"{f': there is no {stray!r}' if stray else ''}. Correct it, or to have the "
                f"images split afresh, use --exclude '*{Path(name).suffix}'."
            )
    if {"train", "val"} <= {Path(name).stem for name in lists}:
        lists = {name: images for name, images in lists.items() if Path(name).stem != "trainval"}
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


def _listed(path: Path, files: FileFinder) -> tuple[set[str], str]:
    """The images, or else none and a name that is no image. A label may follow each name."""
    with suppress(FirstsightError, OSError):
        lines = [composed(line.strip()) for line in read_text(path).splitlines() if line.strip()]
        firsts = [re.split(r"[\s,;]", line)[0] for line in lines]
        if path.suffix == ".lst":  # MXNet's lines end with the name
            firsts = [line.rpartition("\t")[2] for line in lines]
        found = [files.find(a) or files.find(b) for a, b in zip(lines, firsts, strict=True)]
        if sum(len(names) == 1 for names in found) > 0.9 * len(lines):
            return {names[0] for names in found if len(names) == 1}, ""
        strays = [first for first, names in zip(firsts, found, strict=True) if not names]
        return set(), strays[-1][:80] if len(strays) > 1 or len(lines) == 1 else ""
    return set(), ""
