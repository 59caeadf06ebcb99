"""Photos that were tagged by copying each into the folder of every one of its tags."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np

from firstsight.data.dataset import Dataset, Layout
from firstsight.data.files.hashes import hash_of_file
from firstsight.data.folders.places import is_container
from firstsight.data.labels import FOLDER, TAGS, TagSet
from firstsight.findings import NOTE, warn
from firstsight.utils.text import counted

# Fewer photos than this in several folders are mistakes, and are left out as conflicts.
_LEAST_SHARE, _FEWEST = 0.1, 5


def with_copies_as_tags(dataset: Dataset, layout: Layout) -> Dataset:
    """The first copy of each photo stands for them all, and has all their folders as its tags."""
    if layout.target not in (None, TAGS) or (layout.keeps("conflicts") and not layout.target):
        return dataset
    labels, files = dataset.labels, cast(list[Path], dataset.items)
    rows = np.flatnonzero((labels.origins == FOLDER) & labels.is_known).tolist()

    def in_several_folders(some: Iterable[int], key: Callable[[Path], Hashable]) -> list[list[int]]:
        alike = defaultdict(list)
        for row in some:
            if value := key(files[row]):
                alike[labels.splits[row], value].append(row)
        return [same for same in alike.values() if len(set(labels.values[same])) > 1]

    of_one_size = in_several_folders(rows, _size)
    copies = in_several_folders((row for same in of_one_size for row in same), hash_of_file)
    photos = len(rows) - sum(len(same) - 1 for same in copies)
    if len(copies) < (1 if layout.target else max(_FEWEST, _LEAST_SHARE * photos)):
        return dataset
    values, is_kept = labels.values.copy(), np.ones(len(dataset), bool)
    for first, *others in copies:
        folders = labels.values[[first, *others]]
        values[first] = TagSet.of(name for name in folders if not is_container(name))
        is_kept[others] = False
    message = (
        f"{counted(len(copies), 'photo')} of {photos:,} lie in several class folders, so each "
        "counts once, with all of those as its labels."
    )
    warn("tag-folders", message, "If those are mistakes, use --target classes.", NOTE)
    return dataset.relabelled(list(values)).take(is_kept)


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0
