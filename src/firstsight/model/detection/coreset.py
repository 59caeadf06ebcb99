"""Filling a bounded memory as the good images stream by, and scoring them as if they were new.

A first few images are kept whole, or at random. Each later one has a fixed quota of patches, drawn
at odds that grow with their distance from all that is kept. An even draw misses rare good patches,
and always taking the farthest fills the memory with stains. Good folders are seldom clean, so an
image that scores far above the rest gives none of its odd patches.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from firstsight.model.detection.memory import Memory, image_score
from firstsight.utils.arrays import batched, fixed_sample
from firstsight.utils.parallel import parallel_map

MOST_PATCHES = 12_288  # of DINOv2-small, 19 MB
_FIRST_IMAGES, _IN_STEP = 24, 8
_HELD_BYTES = 300_000_000
_ODD = 3.0  # robust standard deviations of the log of the score
_LEAST_SPREAD = 0.08


@dataclass(frozen=True)
class Remembered:
    memory: Memory
    scores: np.ndarray  # of each image, by patches of other groups alone
    is_final: np.ndarray  # whether that was by the whole memory, and not as it then stood


def learn(grids: Iterator[np.ndarray], groups: np.ndarray, most_held: int) -> Remembered:
    """The grids come in a random order, with two groups among the first. Up to `most_held` are
    kept, to be scored again at the end.
    """
    held = list(islice(grids, _FIRST_IMAGES))
    memory, scores = _first_memory(held, groups)
    most_held = min(most_held, _HELD_BYTES // held[0].nbytes)
    for step in batched(enumerate(grids, len(held)), _IN_STEP):
        quota = (MOST_PATCHES - len(memory.patches)) / (len(groups) - len(scores))
        maps = _maps(memory, step, groups)
        scores += map(image_score, maps)
        parts, limit = [memory], odd_above(np.array(scores[-200:]))
        for (image, grid), distances in zip(step, maps, strict=True):
            count = int(quota * (image - step[0][0] + 1)) - int(quota * (image - step[0][0]))
            is_sound = _sound_patches(distances, limit)
            new = _as_memory(grid, image, memory.scales).take(is_sound.ravel())
            parts.append(new.take(_drawn(distances[is_sound], count, image)))
            held += [grid] * (len(held) < most_held)
        memory = _joined(parts)
    scores[: len(held)] = map(image_score, _maps(memory, list(enumerate(held)), groups))
    return Remembered(memory, np.array(scores), np.arange(len(scores)) < len(held))


def odd_above(scores: np.ndarray, deviations: float = _ODD) -> float:
    """The spread is taken from the middle half, which a few defects do not move."""
    low, middle, high = np.quantile(np.log(scores), [0.25, 0.5, 0.75])
    return float(np.exp(middle + deviations * max((high - low) / 1.35, _LEAST_SPREAD)))


def _first_memory(grids: list[np.ndarray], groups: np.ndarray) -> tuple[Memory, list[float]]:
    ones = np.ones(grids[0].shape[2])
    everything = _joined([_as_memory(grid, image, ones) for image, grid in enumerate(grids)])
    room = MOST_PATCHES * max(1 / 3, len(grids) / len(groups))
    kept = fixed_sample(len(everything.patches), int(room))
    memory = everything.take(kept)
    found = list(
        parallel_map(lambda n: memory.search(grids[n], groups, groups[n])[0], range(len(grids)))
    )
    by_layer = np.vstack([distances.reshape(-1, len(ones)) for distances in found])
    # A plain ground matches itself exactly, and must not set the scale.
    scales = np.maximum(np.median(by_layer, axis=0), by_layer.mean(axis=0) / 2) + 1
    maps = [(distances / scales).mean(axis=2) for distances in found]
    limit = odd_above(np.array(scores := list(map(image_score, maps))))
    is_sound = np.concatenate([_sound_patches(distances, limit).ravel() for distances in maps])
    return replace(memory, scales=scales).take(is_sound[kept]), scores


def _maps(
    memory: Memory, grids: list[tuple[int, np.ndarray]], groups: np.ndarray
) -> list[np.ndarray]:
    def of(numbered: tuple[int, np.ndarray]) -> np.ndarray:
        return memory.search(numbered[1], groups, groups[numbered[0]])[0].mean(axis=2)

    return [of(grids[0]), *parallel_map(of, grids[1:])]  # the first packs the index for the rest


def _sound_patches(distances: np.ndarray, limit: float) -> np.ndarray:
    """A defect's rim is odd too, if less so."""
    return distances <= (limit / 2 if image_score(distances) > limit else np.inf)


def _drawn(distances: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Without replacement, at odds of distance² (Efraimidis and Spirakis, 2006)."""
    waits = np.random.default_rng(seed).exponential(size=len(distances))
    return np.argsort(waits / (np.square(distances) + 1e-12))[:count]


def _as_memory(grid: np.ndarray, image: int, scales: np.ndarray) -> Memory:
    places = (np.indices(grid.shape[:2]).reshape(2, -1).T + 0.5) / grid.shape[:2]
    images = np.full(len(places), image, np.int32)
    return Memory(grid.reshape(-1, *grid.shape[2:]), scales, images, places.astype(np.float32))


def _joined(parts: list[Memory]) -> Memory:
    patches, images, places = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("patches", "images", "places")
    )
    return Memory(patches, parts[0].scales, images, places)
