"""The images and their labels, side by side: what a run and an evaluation work on."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from firstsight.data.dataset import Dataset, Skipped, are_vectors, causes
from firstsight.data.decoding.decode import has_more_frames
from firstsight.data.decoding.opening import check_extras
from firstsight.data.files.hashes import content_hash
from firstsight.data.labels import Labels
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.features.stream import extract_each, stack_features
from firstsight.findings import warn
from firstsight.images.image_set import ImageSet
from firstsight.images.miniature import Miniature
from firstsight.utils.progress import tracked
from firstsight.utils.scratch import taken
from firstsight.utils.text import counted, some_of

_MAY_HAVE_FRAMES = (".tif", ".tiff", ".gif", ".webp", ".apng")


@dataclass(frozen=True, eq=False)
class LabelledImages:
    images: ImageSet
    labels: Labels
    grouped_by: tuple[str, ...] = ()  # the headings of the columns that gave the groups
    made_by: dict[str, Any] | None = None  # the extractor, for vectors that `embed` wrote

    def with_splits(self, splits: np.ndarray) -> "LabelledImages":
        return replace(self, labels=replace(self.labels, splits=splits))

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each image. Those that share one stay on one side of every split."""
        return self.images.groups(self.labels.groups)


def open_dataset(dataset: Dataset, strict: bool = False, related: str = "all") -> LabelledImages:
    """Opens each image once. Those that cannot be read are skipped, and their labels with them."""
    items, failures = dataset.items, list[Skipped]()
    if strict and dataset.skipped:
        raise _refusal(dataset.skipped[0])
    if are_vectors(items):
        hashes = np.array([content_hash(row) for row in items], object)
        images = ImageSet(items, dataset.names, hashes, None, dataset.skipped, related)
        return LabelledImages(images, dataset.labels, dataset.grouped_by, dataset.made_by)

    if isinstance(items, list):
        check_extras(items)

    def fail(row: int, cause: str) -> None:
        failures.append(Skipped(dataset.names[row], cause))
        if strict:
            raise _refusal(failures[0])
        if len(failures) > len(items) / 2:
            raise FirstsightError(
                f"Most of the {len(items):,} images cannot be read: {'; '.join(causes(failures))}."
            )

    with Cache(enabled=isinstance(items, list)) as cache:
        results = tracked(extract_each(items, Miniature(), cache), "Reading images", len(items))
        miniatures, hashes, _ = stack_features(results, len(items), fail)
    kept, rows = dataset.take(hashes != ""), np.flatnonzero(hashes != "")
    _check_frames(kept)
    columns = kept.items, kept.names, hashes[rows], taken(miniatures, rows)
    images = ImageSet(*columns, kept.skipped + failures, related)
    return LabelledImages(images, kept.labels, kept.grouped_by)


def _check_frames(dataset: Dataset) -> None:
    """Grey pages are read as channels or slices only where most files have them."""
    paths = [item if isinstance(item, Path) else Path() for item in dataset.items]
    rows = [
        n
        for n, p in enumerate(paths)
        if p.suffix.lower() in _MAY_HAVE_FRAMES and has_more_frames(p)
    ]
    if len(rows) >= len(dataset) / 2:
        rows = [row for row in rows if has_more_frames(paths[row], is_first_page=False)]
    if names := dataset.names[rows].tolist():
        message = (
            f"{counted(len(names), 'file')} with several pages or frames, of which only the first "
            f"is read: {some_of(names, 2)}."
        )
        warn("more-frames", message, "If the others matter, save each as a file.", images=names)


def _refusal(skip: Skipped) -> FirstsightError:
    return FirstsightError(f"{skip.path}: {skip.reason}. Without --strict it is skipped.")
