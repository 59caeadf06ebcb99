"""From good images to a memory, and to a score for each of them as if it were new."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from firstsight.features.transformer.patches import Patches
from firstsight.images.image_set import ImageSet
from firstsight.learners.detection.coreset import remembered
from firstsight.learners.detection.neighbours import Neighbours
from firstsight.model.detection.memory import Memory, worst_of_each
from firstsight.model.detection.views import Views
from firstsight.utils.parallel import parallel_map, serial_blas

_FIRST_IMAGES = 32  # on which the views are fitted
_ODD = 4.0  # robust standard deviations of the log of the score
_LEAST_SPREAD = 0.08


@dataclass(frozen=True)
class GoodImages:
    """The arrays follow the rows that it learned from."""

    views: Views
    memory: Memory
    scores: np.ndarray  # by the patches of images that are not their neighbours
    runs: np.ndarray
    is_odd: np.ndarray  # it may be defective, and has no patch in the memory


def learn(
    images: ImageSet,
    patches: Patches,
    rows: np.ndarray,
    groups: np.ndarray,
    is_reviewed: np.ndarray,
) -> GoodImages:
    """The rows come in a random order. Patches are read twice, the second time from the cache."""
    grids = map(patches.grid, images.stream(patches, rows, "Remembering good patches"))
    first, looks = list(islice(grids, _FIRST_IMAGES)), []
    views = Views.fit(first)

    def codes_of(grids: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        for grid in grids:
            looks.append(grid.mean(axis=(0, 1), dtype=np.float32).ravel())
            yield views(grid)

    with serial_blas():
        memory = remembered(codes_of(chain(first, grids)), is_reviewed)
    neighbours = Neighbours.of(images.names[rows], groups, np.array(looks), is_reviewed)

    def worst_patches(memory: Memory, places: np.ndarray) -> np.ndarray:
        def of(pair: tuple[int, np.ndarray]) -> np.ndarray:
            is_near = neighbours.of_image(pair[0])
            if is_near[memory.images].all():  # as with two images, of which one is odd
                is_near = np.arange(len(rows)) == pair[0]
            return worst_of_each(memory.search(views(patches.grid(pair[1])), is_near)[0])

        _ = memory.indexes
        found = images.stream(patches, rows[places], "Scoring good images")
        return np.array(list(parallel_map(of, zip(places, found, strict=True))))

    worst = worst_patches(memory, np.arange(len(rows)))
    usual = np.maximum(np.median(worst, axis=0), 1)
    is_odd = _are_odd((worst / usual).mean(axis=1)) & ~is_reviewed
    if is_odd.any():
        memory = memory.take(~is_odd[memory.images])
        # An image with a high score may have been helped by an odd one.
        again = np.argsort(-(worst / usual).mean(axis=1))[: len(rows) // 4]
        worst[again] = worst_patches(memory, again)
    scores = np.maximum((worst / usual).mean(axis=1), 1e-6)
    memory = replace(memory, mixes=np.diag(1 / usual))
    return GoodImages(views, memory, scores, neighbours.runs(), is_odd)


def _are_odd(scores: np.ndarray) -> np.ndarray:
    """The spread is taken from the middle half, which a few defects do not move."""
    logs = np.log(np.maximum(scores, 1e-6))
    low, middle, high = np.quantile(logs, [0.25, 0.5, 0.75])
    return logs > middle + _ODD * max((high - low) / 1.35, _LEAST_SPREAD)
