"""A folder as DATA. Its labels may be in class folders, in tables or in the file names.

Each reading is tried, the best is taken, and any that is not the plainest is named.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from firstsight.data.arrays.cifar import read_cifar_folder
from firstsight.data.arrays.idx import read_idx_folder
from firstsight.data.dataset import Dataset, Layout, join
from firstsight.data.files.walk import Listing, list_images
from firstsight.data.folders.classes import EXPECTED, read_class_folders
from firstsight.data.folders.masks import without_masks
from firstsight.data.folders.places import find_places
from firstsight.data.folders.sorted_by_model import with_answers_marked
from firstsight.data.folders.split_lists import with_split_lists
from firstsight.data.folders.tables import (
    as_arguments,
    name_if_it_differs,
    tables_beside,
    tables_inside,
    with_groups,
    with_tables,
)
from firstsight.data.folders.tag_folders import with_copies_as_tags
from firstsight.data.label_names import suggest_pattern
from firstsight.data.labels import FOLDER, TABLE, TRAIN, UNASSIGNED, split_in
from firstsight.data.sidecars.reading import sidecar_table
from firstsight.data.tables.pixel_columns import holds_pixels
from firstsight.data.tables.reading import read_labels
from firstsight.errors import FirstsightError
from firstsight.findings import Finding, collect_findings, pass_on, warn
from firstsight.utils.text import command_line, some_of

UNPACK = "is an archive. Unpack it, and give the folder that it makes."


def read_folder(root: Path, layout: Layout, known: Collection[str], fewest_classes: int) -> Dataset:
    """`known` are the classes of a model or of the training data, if there are any yet."""
    if packed := _read_packed(root, layout):
        return packed
    listing = list_images(root, layout.exclude)
    if not listing.images:
        return _without_images(root, listing, layout)
    for pattern in sorted(listing.unused_patterns):
        warn("unused-flag", f"--exclude '{pattern}' matches nothing.")
    listing = listing if layout.keeps("masks") else without_masks(root, listing)
    sidecars, listing = sidecar_table(root, listing)
    places = find_places(root, listing.images, known)
    with collect_findings() as of_folders:
        dataset = read_class_folders(root, listing, places, layout)
    dataset = with_answers_marked(dataset, root, listing)
    with collect_findings() as of_tables:
        readings = tables_inside(root, listing, layout, sidecars)
    if layout.label_pattern:
        return with_groups(dataset, readings, layout)
    dataset = with_tables(dataset, readings, layout.names_columns)
    if TABLE not in dataset.labels.origins:
        _check_unread(of_tables, set(dataset.labels.values) - {None})
    dataset = with_groups(with_split_lists(dataset, root, listing), readings, layout)
    if FOLDER in dataset.labels.origins[dataset.labels.is_known]:
        pass_on(of_folders)
    dataset = with_copies_as_tags(dataset, layout)
    classes = set(dataset.labels.values) - {None}
    is_from_folders = TABLE not in dataset.labels.origins
    beside = (
        tables_beside(root, listing, layout)
        if (fewest_classes or known) and is_from_folders
        else []
    )
    if len(classes) >= fewest_classes:
        for reading in beside:
            name_if_it_differs(reading, dataset)
        return dataset
    good = command_line(min(classes, default="good"))
    if beside:
        arguments = as_arguments(beside[0], dataset)
        advice = f"A table beside it names them. To use that, give as DATA: {arguments}"
    else:
        advice = suggest_pattern(dataset.names[dataset.labels.rows_in(TRAIN, UNASSIGNED)].tolist())
        if not advice and 0 < len(listing.tables) < 5:
            table = command_line(str(root / min(listing.tables, key=lambda n: n.endswith(".txt"))))
            advice = f"If {table} holds their labels, give it as DATA, to see why it is not read."
        folder = command_line(str(root))
        other_way = f"If they are all good, train with --normal {good} to find defects."
        if known:
            other_way = f"The classes so far are {some_of(sorted(map(str, known)))}."
        advice = advice or f"{EXPECTED} {other_way} To label them, run: firstsight label {folder}"
    if classes:
        raise FirstsightError(
            f"{root} has only one class, {some_of(classes)}, and a classifier needs two. {advice}"
        )
    raise FirstsightError(f"The images in {root} are not in class folders. {advice}")


def _check_unread(findings: list[Finding], classes: set[str]) -> None:
    """Beside a file of labels that cannot be read, folders such as cam1 and cam2 are no classes."""
    unread = [finding for finding in findings if finding.code == "unread-table"]
    are_numbered = len({re.sub(r"\d+", "", name) for name in classes}) <= 1
    if unread and ((are_numbered and not all(map(str.isdecimal, classes))) or len(classes) < 2):
        raise FirstsightError(str(unread[0]))
    pass_on(findings)


def _shard(root: Path, name: str, layout: Layout) -> Dataset:
    """One file of a Hub data set, such as data/train-00000-of-00002.parquet."""
    dataset = read_labels(root / name, layout)
    split = split_in(Path(name).stem) or split_in(Path(name).parent.name)
    if not split or dataset.labels.splits.any():
        return dataset
    return replace(dataset, labels=dataset.labels.all_in(split))


def _pixel_tables(root: Path, listing: Listing, layout: Layout) -> list[Dataset]:
    """A competition's test.csv has pixels and no labels."""
    found, faults = [], []
    for name in (name for name in listing.tables if holds_pixels(root / name)):
        try:
            found.append(_shard(root, name, layout))
        except FirstsightError as error:
            faults.append(error)
    if faults and not found:
        raise faults[0]
    for fault in faults:
        warn("unused-table", f"A table of pixels is not used. {fault}")
    return found


def _read_packed(folder: Path, layout: Layout) -> Dataset | None:
    return read_cifar_folder(folder, layout.exclude) or read_idx_folder(folder)


def _without_images(root: Path, listing: Listing, layout: Layout) -> Dataset:
    for folder in listing.folders if len(listing.folders) <= 3 else []:  # as an archive unpacks
        if packed := _read_packed(root / folder, layout):
            return packed
    if shards := [name for name in listing.tables if name.endswith((".parquet", ".arrow"))]:
        return join([_shard(root, name, layout) for name in shards])
    if pixels := _pixel_tables(root, listing, layout):
        return join(pixels)
    faults = [f"{skip.path} ({skip.reason})" for skip in listing.skipped]
    detail = f" Skipped: {some_of(faults, 3)}." if faults else ""
    advice = EXPECTED
    if listing.packed:
        path = root / listing.packed[0]
        advice = f"Give {path} as DATA." if path.suffix.lower() == ".npz" else f"{path} {UNPACK}"
    raise FirstsightError(f"There are no images in {root}.{detail} {advice}")
