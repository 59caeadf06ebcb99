"""Exact search, over rows that are packed once or else a shard at a time."""

from collections.abc import Callable, Iterable
from functools import partial
from math import ceil

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.neighbors.packed import NO_ROW, Neighbors, PackedRows, best_of
from firstsight.utils.arrays import blocks, native_dtype
from firstsight.utils.scratch import is_large, is_mapped

METRICS = ("l1", "l2", "cosine")

_SHARD_VALUES = 1 << 26


class ExactIndex:
    """It keeps a reference to `rows`, not a copy.

    Large rows that are mapped from a file may not fit in memory, even packed. Each search reads
    them once, so it pays to ask many queries at a time.
    """

    recall = 1.0

    def __init__(self, rows: np.ndarray, metric: str) -> None:
        self.rows, self.metric = rows, metric
        self._packed = None if is_mapped(rows) and is_large(rows.size) else _pack(rows, metric)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, str]]:
        return ExactIndex, (self.rows, self.metric)  # panels suit only the CPU that packed them

    def search(
        self,
        queries: np.ndarray,
        k: int,
        row_groups: np.ndarray | None = None,
        query_groups: np.ndarray | None = None,
    ) -> Neighbors:
        """Each query's k nearest rows, leaving out those of its own group."""
        if self._packed is None:
            return search_shards(self.rows, self.metric, queries, k, row_groups, query_groups)
        return _finished(self._packed.search(queries, k, row_groups, query_groups), self.metric)


def search_shards(
    rows: np.ndarray,
    metric: str,
    queries: np.ndarray,
    k: int,
    row_groups: np.ndarray | None = None,
    query_groups: np.ndarray | None = None,
    *,
    at_once: int = 1,
    run: Callable[..., Iterable[Neighbors]] = map,
) -> Neighbors:
    """What `ExactIndex` finds, to the bit. `run` maps over the shards, `at_once` at a time."""
    count = at_once * ceil(rows.size / (at_once * _SHARD_VALUES))
    search = partial(_search_shard, rows, metric, queries, k, row_groups, query_groups)
    parts = iter(run(search, blocks(len(rows), 1, ceil(len(rows) / count))))
    found = next(parts)
    for part in parts:
        found = best_of([found, part], k)
    return _finished(found, metric)


def _search_shard(
    rows: np.ndarray,
    metric: str,
    queries: np.ndarray,
    k: int,
    row_groups: np.ndarray | None,
    query_groups: np.ndarray | None,
    shard: slice,
) -> Neighbors:
    groups = None if row_groups is None else row_groups[shard]
    found = _pack(rows[shard], metric).search(queries, k, groups, query_groups)
    found.rows[found.rows != NO_ROW] += shard.start
    return found


def _pack(rows: np.ndarray, metric: str) -> PackedRows:
    return PackedRows(rows.astype(native_dtype(rows), copy=False), metric)


def _finished(found: Neighbors, metric: str) -> Neighbors:
    if (found.rows == NO_ROW).any():
        raise FirstsightError(
            f"k={found.rows.shape[1]} is more than the rows that can be searched."
        )
    # Only now, as two squares that differ may have one root.
    return Neighbors(np.sqrt(found.distances), found.rows) if metric == "l2" else found
