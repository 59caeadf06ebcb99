"""Labels from class folders, and the ways in which those can mislead."""

from collections import Counter
from pathlib import Path
from posixpath import dirname

import numpy as np

from firstsight.data.dataset import Dataset, Layout
from firstsight.data.files.walk import Listing
from firstsight.data.folders.places import Folders, Place, is_waiting
from firstsight.data.labels import FOLDER, Labels
from firstsight.findings import warn
from firstsight.utils.text import composed, some_of

EXPECTED = "Expected a folder for each class, such as DATA/cats/1.jpg and DATA/dogs/2.jpg."


def read_class_folders(
    root: Path, listing: Listing, places: dict[str, Place], layout: Layout
) -> Dataset:
    names = [name for name in listing.images if name in places]
    classed = {(place.split, place.folders) for place in places.values() if place.folders}
    if not layout.keeps("placeholders"):
        classed = {(split, folders) for split, folders in classed if not is_waiting(folders[0])}
    if layout.classes == "leaf":
        class_of = _leaf_classes(classed)
    else:
        class_of = {folders: folders[0] for _, folders in classed}
        _check_branching(set(class_of))
    if not any(split for split, _ in classed):
        _check_for_empty_classes(listing, places)
    values = [class_of.get(places[name].folders) for name in names]
    labels = Labels.of(values, FOLDER, [places[name].split for name in names])
    paths: list = [root / name for name in names]
    return Dataset(paths, np.array(names, object), labels, listing.skipped)


def _check_for_empty_classes(listing: Listing, places: dict[str, Place]) -> None:
    if classed := [(name, place) for name, place in places.items() if place.folders]:
        name, place = classed[0]
        parent = "/".join(name.split("/")[: -len(place.folders) - 1])
        depth = parent.count("/") + 1 + bool(parent)
        used = {"/".join(name.split("/")[:depth]) for name in listing.images + listing.tables}
        empty = [f for f in listing.folders if dirname(f) == parent and f not in used]
        if empty:
            warn("empty-class", f"No images, so not a class: {some_of(map(composed, empty))}.")


def _leaf_classes(places: set[tuple[str, Folders]]) -> dict[Folders, str]:
    """Leaves of one name in one split keep their whole paths. Across splits, names match."""
    uses = Counter((split, place[-1]) for split, place in places)
    shared = {name for (_, name), count in uses.items() if count > 1}
    return {place: "/".join(place) if place[-1] in shared else place[-1] for _, place in places}


def _check_branching(places: set[Folders]) -> None:
    leaves = Counter(place[0] for place in places)
    if branching := sorted(place for place in places if leaves[place[0]] > 1 and len(place) > 1):
        advice = f"For the {len(places)} innermost folders as classes, use --classes leaf."
        if len(names := {place[-1] for place in places}) <= len(places) / 2:
            pattern = "([^/]+)/[^/]+$"
            advice += f" For their {len(names)} names as classes, use --label-pattern '{pattern}'."
        warn(
            "nested-classes",
            f"Class folders branch, as in {'/'.join(branching[0])}, and the top one is the class.",
            advice,
        )
