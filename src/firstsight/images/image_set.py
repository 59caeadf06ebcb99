"""The images that can be read, with blocks of features that are computed when first asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from firstsight.data.dataset import Dataset, Items, Skipped, are_vectors, causes, items_at
from firstsight.data.decoding.decode import has_more_frames
from firstsight.data.files.hashes import content_hash
from firstsight.data.labels import Labels
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.features.extractor import Extractor
from firstsight.features.stream import cache_prefix, extract_each, stack_features
from firstsight.findings import warn
from firstsight.images.miniature import Miniature
from firstsight.images.related import Relations, find_relations, united
from firstsight.utils.progress import tracked
from firstsight.utils.scratch import taken
from firstsight.utils.text import some_of

_MAY_HAVE_FRAMES = (".tif", ".tiff", ".gif", ".webp", ".apng")


@dataclass(eq=False)
class ImageSet:
    items: Items
    names: np.ndarray
    hashes: np.ndarray
    miniatures: np.ndarray | None  # None for supplied vectors
    skipped: list[Skipped]
    related: str = "all"  # which relatives stay together
    computed: int = 0  # rows of features that were not in the cache
    _blocks: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def relations(self) -> Relations:
        found = find_relations(self.hashes, None if self.related == "none" else self.miniatures)
        return found if self.related == "all" else Relations(found.copies, found.copies)

    def groups(self, given: np.ndarray) -> np.ndarray:
        """Groups that were given stand in for found ones, but copies always stay together."""
        found = np.where([group is None for group in given], self.relations.related, None)  # type: ignore[call-overload]
        return united(given, self.relations.copies, found)

    def group_keys(self, given: np.ndarray) -> np.ndarray:
        """For each image's group, a number that means the same in another data set.

        It comes from the group's given name, or else from the content of its images.
        """
        groups, names = self.groups(given), dict[int, tuple[bool, str]]()
        for group, name, digest in zip(groups.tolist(), given, self.hashes, strict=True):
            mine = name is None, digest if name is None else str(name)
            names[group] = min(mine, names.get(group, mine))
        keys = {group: group_key(name) for group, (_, name) in names.items()}
        return np.array([keys[group] for group in groups.tolist()], np.int64)

    def take(self, rows: np.ndarray) -> "ImageSet":
        miniatures = None if self.miniatures is None else taken(self.miniatures, rows)
        columns = items_at(self.items, rows), self.names[rows], self.hashes[rows], miniatures
        return ImageSet(*columns, self.skipped, self.related)

    def uncached(self, extractor: Extractor) -> int:
        """How many rows `features` would have to compute."""
        if are_vectors(self.items):
            return 0
        with Cache() as cache:
            prefix = cache_prefix(extractor)
            return sum(prefix + digest not in cache for digest in set(self.hashes))

    def features(self, extractor: Extractor) -> np.ndarray:
        if (ready := extractor.ready_made(self.items)) is not None:
            return ready

        def fail(row: int, cause: str) -> None:
            raise FirstsightError(f"{self.names[row]} can no longer be read: {cause}.")

        if (key := repr(extractor)) not in self._blocks:
            with Cache() as cache:
                results = extract_each(self.items, extractor, cache, self.hashes)
                results = tracked(results, f"Features ({extractor.kind})", len(self.names))
                self._blocks[key], _, computed = stack_features(results, len(self.names), fail)
            self.computed += computed
        return self._blocks[key]


def open_dataset(
    dataset: Dataset, strict: bool = False, related: str = "all"
) -> tuple[ImageSet, Labels]:
    """Opens each image once. Those that cannot be read are skipped, and their labels with them."""
    items, failures = dataset.items, list[Skipped]()
    if strict and dataset.skipped:
        raise _refusal(dataset.skipped[0])
    if are_vectors(items):
        hashes = np.array([content_hash(row) for row in items], object)
        return ImageSet(
            items, dataset.names, hashes, None, dataset.skipped, related
        ), dataset.labels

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
    images = ImageSet(
        kept.items,
        kept.names,
        hashes[rows],
        taken(miniatures, rows),
        kept.skipped + failures,
        related,
    )
    return images, kept.labels


def group_key(name: str) -> int:
    """A number of 63 bits. A name that is one already, from an embed file, stays as it is."""
    if name.isdecimal() and 1 << 62 <= int(name) < 1 << 63:
        return int(name)
    return int(content_hash(name.encode(errors="replace")), 16) % (1 << 62) + (1 << 62)


def _check_frames(dataset: Dataset) -> None:
    def has_more(item: object) -> bool:
        may_have = isinstance(item, Path) and item.suffix.lower() in _MAY_HAVE_FRAMES
        return may_have and has_more_frames(item)  # type: ignore[arg-type]

    if names := dataset.names[list(map(has_more, dataset.items))].tolist():
        message = (
            f"{len(names):,} files hold several pages, frames or extra channels, and only the "
            f"first picture is read: {some_of(names, 2)}."
        )
        advice = "If the others matter, save up to three as one colour image."
        warn("more-frames", message, advice, images=names)


def _refusal(skip: Skipped) -> FirstsightError:
    return FirstsightError(f"{skip.path}: {skip.reason}. Without --strict it is skipped.")
