"""The images that can be read, with blocks of features that are computed when first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from firstsight.data.clips.frames import Frame
from firstsight.data.dataset import Items, Skipped, are_vectors, items_at
from firstsight.data.decoding.opening import read_file
from firstsight.data.files.hashes import content_hash
from firstsight.data.samples import file_of
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.features.cache import Cache
from firstsight.features.extractor import Extractor
from firstsight.features.stream import cache_prefix, extract_each
from firstsight.utils.groups import united
from firstsight.utils.progress import tracked
from firstsight.utils.scratch import allocate, taken

if TYPE_CHECKING:
    from firstsight.images.related import Relations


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
    def relations(self) -> "Relations":
        from firstsight.images.related import Relations, find_relations  # `predict` needs no SciPy

        found = find_relations(self.hashes, None if self.related == "none" else self.miniatures)
        return found if self.related == "all" else Relations(found.copies, found.copies)

    def groups(self, given: np.ndarray) -> np.ndarray:
        """Those that were given, joined with those that were found."""
        return united(given, self.relations.related, *[self._takes()] if self.has_clips else [])

    @cached_property
    def has_clips(self) -> bool:
        return isinstance(self.items, list) and any(isinstance(i, Frame) for i in self.items)

    def _takes(self) -> np.ndarray:
        """A clip's frames belong together, and with a photo of its name, as a Live Photo's do."""
        files = [item.file if isinstance(item, Frame) else file_of(item) for item in self.items]
        takes = [file.with_suffix("") if isinstance(file, Path) else file for file in files]
        clips = {t for t, item in zip(takes, self.items, strict=True) if isinstance(item, Frame)}
        return np.array([take if take in clips else None for take in takes], object)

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

    def own_group_keys(self, given: np.ndarray) -> np.ndarray:
        """The same, but each given name keeps its own number, even where two were joined."""
        pairs = zip(given, self.group_keys(given).tolist(), strict=True)
        return np.array([key if name is None else group_key(str(name)) for name, key in pairs])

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

    def picture(self, row: int, extractor: Extractor) -> Image.Image:
        """From the very bytes that were hashed."""
        try:
            source = read_file(item) if isinstance(item := self.items[row], Path) else item
            if content_hash(source) != self.hashes[row]:
                raise UnreadableImage("it changed while firstsight was reading")
            return extractor.picture(source)
        except UnreadableImage as error:
            raise FirstsightError(f"{self.names[row]} can no longer be read: {error}.") from error

    def features(self, extractor: Extractor) -> np.ndarray:
        """A row for every image. They are kept for the next call."""
        if (X := self.features_at_hand(extractor)) is not None:
            return X
        everyone = np.arange(len(self.names))
        for row, vector in enumerate(self.stream(extractor, everyone)):
            if X is None:
                X = allocate((len(everyone), len(vector)), vector.dtype)
            X[row] = vector
        assert X is not None
        self._blocks[repr(extractor)] = X
        return X

    def features_at_hand(self, extractor: Extractor) -> np.ndarray | None:
        ready = extractor.ready_made(self.items)
        return self._blocks.get(repr(extractor)) if ready is None else ready

    def stream(
        self, extractor: Extractor, rows: np.ndarray, activity: str = "Computing features"
    ) -> Iterator[np.ndarray]:
        """The features of those rows, one at a time."""
        with Cache() as cache:
            samples = (self.items[row] for row in rows)
            results = extract_each(samples, extractor, cache, self.hashes[rows])
            for row, result in zip(rows, tracked(results, activity, len(rows)), strict=True):
                if isinstance(result, UnreadableImage):
                    raise FirstsightError(f"{self.names[row]} can no longer be read: {result}.")
                if result.hash != self.hashes[row]:
                    raise FirstsightError(
                        f"{self.names[row]} changed while firstsight was reading. Run it again "
                        "when the files are at rest."
                    )
                self.computed += not result.was_cached
                yield result.vector


def group_key(name: str) -> int:
    """A number of 63 bits. A name that is one already, from an embed file, stays as it is."""
    if name.isdecimal() and 1 << 62 <= int(name) < 1 << 63:
        return int(name)
    return int(content_hash(name.encode(errors="replace")), 16) % (1 << 62) + (1 << 62)
