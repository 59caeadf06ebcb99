"""Chooses a screen from a sample of the rows. A poor one costs time, never an answer.

Floats are screened on a grid (native/neighbors/grid.h), and bytes by their means (means.h).
"""

from typing import NamedTuple

import numpy as np

from firstsight import _native
from firstsight.utils.arrays import unit_rows

_BYTE_REACH = 127
_NEAR_SHARE, _MOST_GROWTH = 0.02, 1.6
_MOST_PASSING_BY_MEANS = 0.08


class Grid(NamedTuple):
    centre: np.ndarray
    step: float
    in_bytes: bool
    columns: np.ndarray


def word_grid(rows: np.ndarray, metric: str) -> Grid:
    """It resolves typical rows finely, whatever the outliers."""
    centre, offsets = _sample(rows, metric)
    extents = np.linalg.norm(offsets, ord=np.inf if metric == "l1" else 2, axis=1)
    extent = np.sort(extents)[(len(extents) - 1) * 19 // 20] or extents.max() or 1.0
    step = float(np.clip(2 * extent / _native.GRID_REACH, 1e-100, 1e100))
    return Grid(centre, step, False, _widest_first(offsets / step))


def byte_grid(rows: np.ndarray, metric: str) -> Grid | None:
    """None if it is so coarse that, in a sample, it lets many more pairs through than are near."""
    centre, offsets = _sample(rows, metric)
    step = float(np.clip(np.quantile(np.abs(offsets), 0.999) / _BYTE_REACH, 1e-100, 1e100))
    exact, power = offsets / step, 1 if metric == "l1" else 2
    bound = np.quantile(_distances(exact, power), _NEAR_SHARE) + rows.shape[1] ** (1 / power)
    passing = np.mean(_distances(exact.clip(-_BYTE_REACH, _BYTE_REACH), power) <= bound)
    is_fine = passing < _MOST_GROWTH * _NEAR_SHARE
    return Grid(centre, step, True, _widest_first(exact)) if is_fine else None


def are_smooth(rows: np.ndarray, metric: str) -> bool:
    """Whether the means of neighbouring bytes rule out most rows that are not a query's nearest."""
    size, power = _native.BYTES_IN_MEAN, 1 if metric == "l1" else 2
    offsets = _sample(rows, metric)[1].astype(np.float32)
    means = np.add.reduceat(offsets, np.arange(0, rows.shape[1], size), axis=1) / size
    nearest = _distances(offsets, power).min(axis=1, keepdims=True)
    bounds = nearest / size ** (1 / power) + means.shape[1] ** (1 / power)
    return bool(np.mean(_distances(means, power) <= bounds) < _MOST_PASSING_BY_MEANS)


def _widest_first(offsets: np.ndarray) -> np.ndarray:
    return np.argsort(-offsets.clip(-_native.GRID_REACH, _native.GRID_REACH).var(axis=0))


def _distances(points: np.ndarray, power: int) -> np.ndarray:
    """From 16 of the points, always at the same places, to the rest."""
    queries, rest = np.split(np.random.default_rng(0).permutation(points), [16])
    return np.array([np.linalg.norm(rest - query, power, axis=1) for query in queries])


def _sample(rows: np.ndarray, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """The centre of some rows, and their offsets from it."""
    count = min(len(rows), max(32, min(256, (1 << 21) // rows.shape[1])))
    sample = rows[np.arange(count) * len(rows) // count]
    sample = unit_rows(sample.astype(float)) if metric == "cosine" else sample.astype(float)
    centre = np.sort(sample.T)[:, len(sample) // 2].copy()  # np.median is slow to import
    return centre, sample - centre
