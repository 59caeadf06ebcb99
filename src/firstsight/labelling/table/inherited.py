"""The labels that a folder already has, in class folders or in other tables."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from firstsight.data.dataset import Layout
from firstsight.data.files.walk import Listing
from firstsight.data.folders.classes import read_class_folders
from firstsight.data.folders.places import find_places, is_container, is_waiting
from firstsight.data.folders.sorted_by_model import with_answers_marked
from firstsight.data.folders.tables import tables_inside, with_tables
from firstsight.data.journal.entries import Entries, Entry
from firstsight.data.labels import MODEL
from firstsight.data.sidecars.reading import sidecar_table

# What cameras and phones name their folders: DCIM, 100CANON, or a date.
_FROM_A_CAMERA = re.compile(r"DCIM|\d{3}[A-Z_]{5}|(19|20)\d\d[-_.]?[01]\d([-_.]?[0-3]\d)?(\D.*)?")


def inherited_labels(folder: Path, listing: Listing, layout: Layout, table: Path) -> Entries:
    others = [name for name in listing.tables if (folder / name).resolve() != table.resolve()]
    listing = replace(listing, tables=others)
    sidecars, listing = sidecar_table(folder, listing)
    found = read_class_folders(folder, listing, find_places(folder, listing.images, ()), layout)
    found = with_answers_marked(found, folder, listing)
    labels = found.labels.values
    classes = {name for name in set(labels) - {None} if not is_waiting(name)}
    if all(_FROM_A_CAMERA.fullmatch(name) or is_container(name) for name in classes):
        classes = set()
    labels[[label not in classes for label in labels]] = None
    readings = [
        reading for reading in tables_inside(folder, listing, layout, sidecars) if reading.dataset
    ]
    found = with_tables(found, readings, is_asked_for=False)
    sources = np.where(found.labels.given_by == MODEL, MODEL, found.labels.origins).tolist()
    columns = found.names, found.labels.values, found.labels.splits, sources
    return {
        name: Entry(_storable(label), split, origin) if label else Entry(split=split)
        for name, label, split, origin in zip(*columns, strict=True)
        if label or split
    }


def _storable(label: str) -> str:
    return label.encode(errors="backslashreplace").decode()
