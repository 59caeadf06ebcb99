"""Folders that `predict --copy-to` filled. A list in the cache names what it sorted."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from firstsight.data.dataset import Dataset
from firstsight.data.files.walk import Listing
from firstsight.data.labels import FOLDER, MODEL, NO_ANSWER
from firstsight.utils.files import cache_folder


def note_as_answer(copy: Path, is_declined: bool) -> None:
    """A file is known by its name and size, which it keeps when a person moves it."""
    line = json.dumps([copy.parent.name, copy.name, copy.stat().st_size, is_declined])
    with suppress(OSError):  # sorting goes on without a cache
        (path := _list_for(copy.parents[1].resolve())).parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="ascii") as file:
            print(line, file=file)


def with_answers_marked(dataset: Dataset, root: Path, listing: Listing) -> Dataset:
    """A declined image has no label until a person moves it."""
    sizes, declined = dict[str, set[int]](), set[Path]()
    root = root.resolve()
    for folder in (root, *map(root.joinpath, listing.folders)):
        with suppress(OSError):
            for line in _list_for(folder).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a kill may have cut a line short
                    answer, name, size, is_declined = json.loads(line)
                    sizes.setdefault(name, set()).add(size)
                    if is_declined:
                        declined.add(folder / answer / name)
    if not sizes:
        return dataset
    labels = dataset.labels.copy()
    for row in np.flatnonzero(labels.origins == FOLDER):
        path = root / dataset.names[row]
        if path.name in sizes and path.stat().st_size in sizes[path.name]:
            labels.given_by[row] = MODEL
            if path in declined:
                labels.values[row], labels.origins[row] = None, NO_ANSWER
    return replace(dataset, labels=labels)


def _list_for(folder: Path) -> Path:
    return cache_folder() / "sorted" / sha256(os.fsencode(folder)).hexdigest()[:16]
