"""A folder as DATA. Its labels may be in class folders, in tables or in the file names.

Each reading is tried, the best is taken, and any that is not the plainest is named.
"""

import shlex
from collections.abc import Collection
from pathlib import Path

from firstsight.data.arrays.cifar import read_cifar_folder
from firstsight.data.arrays.idx import read_idx_folder
from firstsight.data.dataset import Dataset, Layout
from firstsight.data.files.walk import Listing, list_images
from firstsight.data.folders.classes import EXPECTED, read_class_folders
from firstsight.data.folders.places import find_places
from firstsight.data.folders.split_lists import with_split_lists
from firstsight.data.folders.tables import (
    as_arguments,
    name_if_it_differs,
    tables_beside,
    tables_inside,
    with_tables,
)
from firstsight.data.label_names import suggest_pattern
from firstsight.data.labels import FOLDER, TABLE, TRAIN, UNASSIGNED
from firstsight.errors import FirstsightError
from firstsight.findings import collect_findings, pass_on, warn
from firstsight.utils.text import some_of

UNPACK = "is an archive. Unpack it, and give the folder that it makes."


def read_folder(root: Path, layout: Layout, known: Collection[str], fewest_classes: int) -> Dataset:
    """`known` are the classes of a model or of the training data, if there are any yet."""
    if packed := _read_packed(root):
        return packed
    listing = list_images(root, layout.exclude)
    if not listing.images:
        return _without_images(root, listing)
    for pattern in sorted(listing.unused_patterns):
        warn("unused-flag", f"--exclude '{pattern}' matches nothing.")
    places = find_places(root, listing.images, known)
    with collect_findings() as of_folders:
        dataset = read_class_folders(root, listing, places, layout)
    if layout.label_pattern:
        return dataset
    dataset = with_tables(dataset, tables_inside(root, listing, layout), layout.names_columns)
    dataset = with_split_lists(dataset, root, listing)
    if FOLDER in dataset.labels.origins[dataset.labels.is_given]:
        pass_on(of_folders)
    classes = set(dataset.labels.values) - {None}
    is_from_folders = TABLE not in dataset.labels.origins
    beside = tables_beside(root, listing, layout) if fewest_classes and is_from_folders else []
    if len(classes) >= fewest_classes:
        for reading in beside:
            name_if_it_differs(reading, dataset)
        return dataset
    if beside:
        arguments = as_arguments(beside[0], dataset)
        advice = f"A table beside it names them. To use that, give as DATA: {arguments}"
    else:
        advice = suggest_pattern(dataset.names[dataset.labels.rows_in(TRAIN, UNASSIGNED)].tolist())
        if not advice and 0 < len(listing.tables) < 5:
            table = shlex.quote(str(root / min(listing.tables, key=lambda n: n.endswith(".txt"))))
            advice = f"If {table} holds their labels, give it as DATA, to see why it is not read."
        advice = (
            advice or f"{EXPECTED} To label them, run: firstsight label {shlex.quote(str(root))}"
        )
    if classes:
        raise FirstsightError(
            f"{root} has only one class, {some_of(classes)}, and a classifier needs two. {advice}"
        )
    raise FirstsightError(f"The images in {root} are not in class folders. {advice}")


def _read_packed(folder: Path) -> Dataset | None:
    return read_cifar_folder(folder) or read_idx_folder(folder)


def _without_images(root: Path, listing: Listing) -> Dataset:
    for folder in listing.folders if len(listing.folders) <= 3 else []:  # as an archive unpacks
        if packed := _read_packed(root / folder):
            return packed
    faults = [f"{skip.path} ({skip.reason})" for skip in listing.skipped]
    detail = f" Skipped: {some_of(faults, 3)}." if faults else ""
    advice = EXPECTED
    if listing.packed:
        path = root / listing.packed[0]
        advice = f"Give {path} as DATA." if path.suffix.lower() == ".npz" else f"{path} {UNPACK}"
    raise FirstsightError(f"There are no images in {root}.{detail} {advice}")
