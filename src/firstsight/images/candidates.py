"""Pairs of pictures that may be related, found cheaply and with a first guess at their alignment.

Each picture, in each of its eight orientations, is looked up among several crops of all the others,
by the low frequencies of its pattern. Many pictures are first divided into leaves of like ones, so
that the work grows with their number and not with its square.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from firstsight.images.miniature import (
    SIDE,
    blurred,
    chroma,
    luma,
    pattern,
    per_picture,
    true_pixels,
    warped,
)
from firstsight.neighbors.exact import ExactIndex
from firstsight.utils.arrays import fixed_sample, unit_rows

_ALL_PAIRS_UP_TO, _LEAF_SIZE, _TREES = 8192, 2048, 3
_GRID, _WAVES = 16, 8
_COSINES = np.cos(np.outer(np.arange(_WAVES), np.arange(_GRID) + 0.5) * np.pi / _GRID).astype("f")
_ORIENTATIONS = list(product((False, True), (1, -1), (1, -1)))  # transposed; signs of x and y


def _crop(
    width: float, height: float, x: float = 0, y: float = 0, degrees: float = 0
) -> list[float]:
    """Its sides are shares of the picture's. At x or y of ±1 it touches the picture's edge."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return [
        width * cos,
        -height * sin,
        x * (1 - width),
        width * sin,
        height * cos,
        y * (1 - height),
    ]


_CROPS = np.array(
    [
        _crop(1, 1), _crop(0.75, 1), _crop(1, 0.75),
        _crop(1, 1, degrees=10), _crop(1, 1, degrees=-10),
        *(_crop(0.81, 0.81, x, y) for x, y in product((-0.8, 0, 0.8), repeat=2)),
        *(_crop(0.9, 0.9, x, y) for x, y in product((-0.9, 0.9), repeat=2)),
    ],
    np.float32,
)  # fmt: skip
IDENTITY = _CROPS[0]


@dataclass(frozen=True)
class Pairs:
    first: np.ndarray
    second: np.ndarray
    warps: np.ndarray  # (N, 6): native/images/align.h says how they are read

    def __len__(self) -> int:
        return len(self.first)

    @classmethod
    def unwarped(cls, first: np.ndarray, second: np.ndarray) -> "Pairs":
        return cls(first, second, np.tile(IDENTITY, (len(first), 1)))

    def take(self, keep: np.ndarray | slice) -> "Pairs":
        return Pairs(self.first[keep], self.second[keep], self.warps[keep])


class CandidateSearch:
    def __init__(self, miniatures: np.ndarray) -> None:
        self._miniatures = miniatures
        self._is_large = len(miniatures) > _ALL_PAIRS_UP_TO
        # Crops of tiny pictures can seldom be verified, which in a large set is not worth the time.
        is_tiny = np.median(true_pixels(miniatures[fixed_sample(len(miniatures), 99)])) <= 32 * 32
        self._crops = _CROPS[:1] if self._is_large and is_tiny else _CROPS
        self._waves = per_picture(miniatures, self._waves_of)
        self.likeliest = 2 if len(self._crops) == 1 else 8 if self._is_large else 24

    def leaves(self) -> Iterator[np.ndarray]:
        """All the rows, or for many the leaves of random trees, on traits that no turn changes."""
        everyone = np.arange(len(self._miniatures))
        random = np.random.default_rng(0)
        if not self._is_large:
            yield everyone
            return
        traits = per_picture(self._miniatures, _traits)
        pending = [everyone] * _TREES
        while pending:
            if len(rows := pending.pop()) <= _LEAF_SIZE:
                yield rows
            else:
                one, other = traits[random.choice(rows, 2, replace=False)]
                pending += np.array_split(rows[np.argsort(traits[rows] @ (one - other))], 2)

    def pairs(self, asking: np.ndarray, leaf: np.ndarray, groups: np.ndarray, count: int) -> Pairs:
        """For each row that is asking, the `count` likeliest of the leaf's other groups."""
        crops, turns = len(self._crops), len(_ORIENTATIONS)
        k = min(count, crops * (len(leaf) - np.unique(groups[leaf], return_counts=True)[1].max()))
        if not k or not len(asking):
            return Pairs.unwarped(asking[:0], asking[:0])
        queries = np.stack([_oriented(self._waves[asking, 0], *o) for o in _ORIENTATIONS], axis=1)
        found = ExactIndex(_as_bytes(self._waves[leaf]), "l2").search(
            _as_bytes(queries), k, groups[leaf].repeat(crops), groups[asking].repeat(turns)
        )
        order = np.argsort(found.distances.reshape(len(asking), -1), kind="stable")[:, : 3 * count]
        other, crop = np.divmod(
            np.take_along_axis(found.rows.reshape(len(asking), -1), order, 1), crops
        )
        orientation = order // k
        # Of several crops of one picture in one orientation, the nearest is enough.
        view = other * turns + orientation
        is_new = ~np.tril(view[:, :, None] == view[:, None, :], -1).any(axis=2)
        kept = np.nonzero(is_new & (is_new.cumsum(axis=1) <= count))
        return Pairs(asking[kept[0]], leaf[other[kept]], _WARPS[crop[kept], orientation[kept]])

    def _waves_of(self, miniatures: np.ndarray) -> np.ndarray:
        """For each crop, the cosine transform of its pattern, at one length."""
        light = np.rint(blurred(luma(miniatures), 1, SIDE // 2)).astype(np.uint8)
        crops = []
        for crop in self._crops:  # a turned picture usually has black corners
            crops.append(
                blurred(np.nan_to_num(warped(light, np.tile(crop, (len(light), 1)))), 0.8, _GRID)
            )
        waves = _COSINES @ pattern(np.stack(crops, axis=1)) @ _COSINES.T
        unit = unit_rows(waves.reshape(*waves.shape[:2], -1)).reshape(waves.shape)
        return np.rint(250 * unit).clip(-127, 127).astype(np.int8)


def _traits(miniatures: np.ndarray) -> np.ndarray:
    """Quantiles of light, of detail and of colour, each relative to the mean light."""
    light = blurred(luma(miniatures), 2, _GRID)
    colour = chroma(miniatures) - np.float32(128)
    level = light.mean(axis=(1, 2), keepdims=True) + 8
    planes = np.stack([light, light - blurred(light, 2), *2 * colour.swapaxes(0, 1)], axis=1)
    ranked = np.sort((planes / level[:, None]).reshape(len(light), 4, -1))
    return ranked[..., 25::51].reshape(len(light), -1)


def _oriented(waves: np.ndarray, is_transposed: bool, x: int, y: int) -> np.ndarray:
    """A mirror changes the sign of the odd cosines."""
    waves = waves.swapaxes(1, 2) if is_transposed else waves
    return waves * np.outer(y ** np.arange(_WAVES), x ** np.arange(_WAVES)).astype(np.int8)


def _as_bytes(waves: np.ndarray) -> np.ndarray:
    return waves.reshape(-1, _WAVES**2).view(np.uint8) ^ 128


def _warp(crop: np.ndarray, is_transposed: bool, x: int, y: int) -> np.ndarray:
    """The orientation, and then the crop."""
    turn = np.diag([x, y, 1])[:, [1, 0, 2] if is_transposed else [0, 1, 2]]
    return (crop.reshape(2, 3) @ turn).ravel()


_WARPS = np.array([[_warp(crop, *o) for o in _ORIENTATIONS] for crop in _CROPS], np.float32)
