"""Class folders, with or without split folders above them."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from posixpath import basename, dirname, splitext

import numpy as np

from firstsight.data.dataset import Dataset, Layout, composed, some_of
from firstsight.data.labels import FOLDER, SPLIT_NAMES, TRAIN, UNASSIGNED, Labels
from firstsight.data.walk import Listing
from firstsight.errors import FirstsightError
from firstsight.findings import CRITICAL, warn

EXPECTED = "Expected a folder for each class, such as DATA/cats/1.jpg and DATA/dogs/2.jpg."
_MASK_WORD = r"(?:masks?|labels?|gt|seg|segmentations?|annotations?|ground_?truth)"
_MASK_ENDING = re.compile(rf"[ _.-]{_MASK_WORD}$", re.IGNORECASE)
_MASK_FOLDER = re.compile(_MASK_WORD, re.IGNORECASE)

Place = tuple[str, ...]  # the folders between a split folder, if any, and an image


def read_folders(root: Path, listing: Listing, layout: Layout) -> Dataset:
    if not listing.images:
        faults = [f"{skip.path} ({skip.reason})" for skip in listing.skipped]
        detail = f" Skipped: {some_of(faults, 3)}." if faults else ""
        raise FirstsightError(f"There are no images in {root}.{detail} {EXPECTED}")
    split_folders = _split_folders(root, listing.images)
    names, places, splits, left_out = [], [], [], set()
    for name in listing.images:
        folders = tuple(composed(name).split("/")[:-1])
        if split_folders and folders and folders[0] not in split_folders:
            left_out.add(folders[0])
        else:
            names.append(name)
            places.append(folders[bool(split_folders) :])
            splits.append(split_folders.get(folders[0], UNASSIGNED) if folders else UNASSIGNED)
    classed = {(split, place) for split, place in zip(splits, places, strict=True) if place}

    _check_for_masks([name for name, place in zip(names, places, strict=True) if place])
    if left_out:
        warn("left-out", f"Left out, being beside the split folders: {some_of(sorted(left_out))}.")
    if layout.classes == "leaf":
        class_of = _leaf_classes(classed)
    else:
        class_of = {place: place[0] for _, place in classed}
        _check_branching(set(class_of))
    if not split_folders:
        top = {composed(folder) for folder in listing.folders if "/" not in folder}
        if empty := top - {place[0] for place in class_of}:
            warn("empty-class", f"No images, so not a class: {some_of(sorted(empty))}.")
    labels = Labels.of([class_of.get(place) for place in places], FOLDER, splits)
    paths: list = [root / name for name in names]
    return Dataset(paths, np.array(names, object), labels, listing.skipped)


def _split_folders(root: Path, images: list[str]) -> dict[str, str]:
    folders = Counter(tuple(name.split("/")[:-1]) for name in images)
    splits = {
        top: SPLIT_NAMES[top.lower()]
        for top, *_ in filter(None, folders)
        if top.lower() in SPLIT_NAMES
    }
    # A folder named "train" with pictures straight inside it holds trains.
    nested = sum(
        n for place, n in folders.items() if len(place) > 1 and splits.get(place[0]) == TRAIN
    )
    loose = sum(
        n for place, n in folders.items() if len(place) == 1 and splits.get(place[0]) == TRAIN
    )
    if nested > loose:
        return splits
    if splits and all(place[0] in splits for place in folders if place):
        return splits
    holders = {place[0] for place in folders if len(place) > 2 and place[1].lower() == TRAIN}
    if len(holders) == 1:
        raise FirstsightError(
            f"The split folders are one level down. Give {root / min(holders)} as DATA."
        )
    return {}


def _leaf_classes(places: set[tuple[str, Place]]) -> dict[Place, str]:
    """Leaves of one name in one split keep their whole paths. Across splits, names match."""
    uses = Counter((split, place[-1]) for split, place in places)
    shared = {name for (_, name), count in uses.items() if count > 1}
    return {place: "/".join(place) if place[-1] in shared else place[-1] for _, place in places}


def _check_branching(places: set[Place]) -> None:
    leaves = Counter(place[0] for place in places)
    if branching := sorted(place for place in places if leaves[place[0]] > 1 and len(place) > 1):
        warn(
            "nested-classes",
            f"Class folders branch, as in {'/'.join(branching[0])}, and the top one is the class.",
            f"For the {len(places)} innermost folders as classes, use --classes leaf.",
        )


def _check_for_masks(names: list[str]) -> None:
    """Names the pattern that would leave out same-named companions, if many photos have one."""
    by_stem: dict[str, list[str]] = defaultdict(list)
    for name in names:
        by_stem[splitext(name)[0]].append(splitext(name)[1].lower())
    ordinary = {basename(stem) for stem in by_stem if not _mask_folder(stem)}
    patterns: Counter[str] = Counter()
    for stem, suffixes in by_stem.items():
        if len(suffixes) > 1:  # masks are saved without loss, and so seldom as JPEG
            patterns["*" + min(suffixes, key=lambda s: (s != ".png", s.startswith(".jp")))] += 1
        elif (ending := _MASK_ENDING.search(stem)) and stem[: ending.start()] in by_stem:
            patterns[f"*{ending[0]}.*"] += 1
        elif (folder := _mask_folder(stem)) and _MASK_ENDING.sub("", basename(stem)) in ordinary:
            patterns[folder] += 1
    for pattern, count in patterns.items():
        if count >= len(names) / 20:
            message = f"{count:,} files share a name with another image, as masks do."
            advice = f"They are being learned from. To leave them out, use --exclude '{pattern}'."
            warn("masks", message, advice, CRITICAL)


def _mask_folder(name: str) -> str | None:
    return next(filter(_MASK_FOLDER.fullmatch, dirname(name).split("/")), None)
