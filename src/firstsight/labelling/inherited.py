"""The labels that a folder already has, in class folders or in other tables."""

import re
from dataclasses import replace
from pathlib import Path

from firstsight.data.dataset import Layout
from firstsight.data.folder_tables import tables_inside, with_tables
from firstsight.data.folders import read_class_folders
from firstsight.data.places import find_places, is_container
from firstsight.data.walk import Listing
from firstsight.labelling.label_table import Entries, Entry

# Where photos wait to be sorted, and the folders that cameras and phones make.
_NOT_A_CLASS = re.compile(
    r"unlabell?ed|unsorted|todo|inbox|dcim|camera( roll)?|\d{3}[a-z_]{5}|\d{4}[-_. ]?\d\d.*",
    re.IGNORECASE,
)


def inherited_labels(folder: Path, listing: Listing, layout: Layout, table: Path) -> Entries:
    others = [name for name in listing.tables if (folder / name).resolve() != table.resolve()]
    listing = replace(listing, tables=others)
    found = read_class_folders(folder, listing, find_places(folder, listing.images, ()), layout)
    labels = found.labels.values
    sorting = {n for n in set(labels) - {None} if _NOT_A_CLASS.fullmatch(n) or is_container(n)}
    labels[[label in sorting for label in labels]] = None
    readings = [reading for reading in tables_inside(folder, listing, layout) if reading.dataset]
    found = with_tables(found, readings, is_asked_for=False)
    columns = found.names, found.labels.values, found.labels.splits, found.labels.origins
    return {
        name: Entry(label.encode(errors="backslashreplace").decode(), split, origin)
        for name, label, split, origin in zip(*columns, strict=True)
        if label
    }
