"""Filling a bounded memory as the good images stream by.

Each image gives a quota of patches, drawn at odds that grow with their distance from all that is
kept. An even draw misses rare good patches, and always taking the farthest fills the memory with
dust. An image that an operator has passed as good gives more, and its farthest first, so that its
like stops raising alarms.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from firstsight.model.detection.memory import Memory
from firstsight.model.detection.views import places_in
from firstsight.utils.arrays import batched
from firstsight.utils.parallel import parallel_map

MOST_PATCHES = 16_384  # 6 MB
_IN_STEP = 8  # images
_REVIEWED_QUOTA, _REVIEWED_FARTHEST = 96, 24


def remembered(all_codes: Iterable[np.ndarray], is_reviewed: np.ndarray) -> Memory:
    """The images come in a random order. The result has a map for each view, unscaled."""
    quotas = _quotas(is_reviewed)
    memory: Memory | None = None
    for step in batched(enumerate(all_codes), _IN_STEP):
        parts = [memory] if memory else []
        if memory:
            _ = memory.indexes  # packed once, before the threads ask
        parts += parallel_map(partial(_drawn, memory, quotas, is_reviewed), step)
        columns = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("patches", "images", "places")
        )
        memory = Memory(next(columns), parts[0].mixes, *columns)
    assert memory
    return memory


def _quotas(is_reviewed: np.ndarray) -> np.ndarray:
    reviewed, count = int(is_reviewed.sum()), len(is_reviewed)
    even = MOST_PATCHES / count
    larger = max(even, min(_REVIEWED_QUOTA, MOST_PATCHES / 2 / max(1, reviewed)))
    usual = (MOST_PATCHES - larger * reviewed) / max(1, count - reviewed)
    ends = np.cumsum(np.where(is_reviewed, larger, usual))
    return np.diff(np.ceil(ends - 1e-6), prepend=0).astype(int)


def _drawn(
    memory: Memory | None,
    quotas: np.ndarray,
    is_reviewed: np.ndarray,
    numbered: tuple[int, np.ndarray],
) -> Memory:
    """Without replacement, at odds of the distance to the fourth (Efraimidis and Spirakis)."""
    image, codes = numbered
    count, views = codes.shape[0] * codes.shape[1], codes.shape[2]
    waits = np.random.default_rng(image).exponential(size=count)
    if memory and quotas[image] < count:
        maps = memory.search(codes)[0].reshape(count, views)
        distances = (maps / (maps.mean(axis=0) + 1e-9)).mean(axis=1)
        waits /= np.square(distances) + 1e-12
        if is_reviewed[image]:
            waits[np.argsort(-maps, axis=0)[: _REVIEWED_FARTHEST // views]] = 0
    patches, places = codes.reshape(count, views, -1), places_in(codes).reshape(count, 2)
    everything = Memory(patches, np.eye(views), np.full(count, image, np.int32), places)
    return everything.take(np.argsort(waits, kind="stable")[: quotas[image]])
