"""The images that can be read, with blocks of features that are computed when first asked for."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from firstsight.data.dataset import Dataset, Items, Skipped, are_vectors
from firstsight.data.labels import Labels
from firstsight.data.reading import causes
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.features.extractor import Extractor
from firstsight.features.stream import content_hash, extract_each, stack_features
from firstsight.images.fingerprint import Fingerprint
from firstsight.images.related import Relations, find_relations
from firstsight.utils.progress import tracked
from firstsight.utils.scratch import taken


@dataclass(eq=False)
class ImageSet:
    items: Items
    names: np.ndarray
    hashes: np.ndarray
    fingerprints: np.ndarray | None  # None for supplied vectors
    skipped: list[Skipped]
    computed: int = 0  # rows of features that were not in the cache
    _blocks: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def relations(self) -> Relations:
        return find_relations(self.hashes, self.fingerprints)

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


def open_dataset(dataset: Dataset, strict: bool = False) -> tuple[ImageSet, Labels]:
    """Opens each image once. Those that cannot be read are skipped, and their labels with them."""
    items, failures = dataset.items, list[Skipped]()
    if strict and dataset.skipped:
        raise _refusal(dataset.skipped[0])
    if are_vectors(items):
        hashes = np.array([content_hash(row) for row in items], object)
        return ImageSet(items, dataset.names, hashes, None, dataset.skipped), dataset.labels

    def fail(row: int, cause: str) -> None:
        failures.append(Skipped(dataset.names[row], cause))
        if strict:
            raise _refusal(failures[0])
        if len(failures) > len(items) / 2:
            raise FirstsightError(
                f"Most of the {len(items):,} images cannot be read: {'; '.join(causes(failures))}."
            )

    with Cache(enabled=isinstance(items, list)) as cache:
        results = tracked(extract_each(items, Fingerprint(), cache), "Reading images", len(items))
        prints, hashes, _ = stack_features(results, len(items), fail)
    kept, rows = dataset.take(hashes != ""), np.flatnonzero(hashes != "")
    images = ImageSet(
        kept.items, kept.names, hashes[rows], taken(prints, rows), kept.skipped + failures
    )
    return images, kept.labels


def _refusal(skip: Skipped) -> FirstsightError:
    return FirstsightError(f"{skip.path}: {skip.reason}. Without --strict it is skipped.")
