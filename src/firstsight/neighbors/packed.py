"""Rows packed for the native kernels. native/neighbors/search.h tells how they work.

Rows that hold byte values are searched as bytes. Other rows are screened on a 16-bit grid and the
survivors measured in float64 (native/neighbors/grid.h). Both give the order (distance, row).
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from firstsight import _native
from firstsight.utils.arrays import blocks, fixed_sample, unit_rows
from firstsight.utils.parallel import instruction_set, parallel_map, stop_if_abandoned, thread_count

NO_ROW = np.iinfo(np.int64).max

_QUERY_TILE = 30  # a multiple of every kernel's tile
_QUERIES_IN_BLOCK = 32 * _QUERY_TILE
_QUERY_BLOCK_VALUES = 1 << 22
_WORK_IN_CALL = 1 << 33  # multiplications between two chances to answer Ctrl-C
_WORK_WORTH_A_THREAD = 1 << 22


@dataclass(frozen=True)
class Neighbors:
    """Both arrays are (queries, k), nearest first."""

    distances: np.ndarray
    rows: np.ndarray


def best_of(parts: list[Neighbors], k: int) -> Neighbors:
    """Merges unordered candidates into the k best by (distance, row)."""
    distances = np.hstack([part.distances for part in parts])
    rows = np.hstack([part.rows for part in parts])
    order = np.lexsort((rows, distances))[:, :k]
    return Neighbors(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1))


class PackedRows:
    """Packs `rows` once. It keeps a reference to them, not a copy."""

    def __init__(self, rows: np.ndarray, metric: str) -> None:
        self.rows, self.metric = rows, metric
        self._bytes = None if metric == "cosine" else self._pack_bytes()
        self._words = None if self._bytes else self._pack_words()

    def search(
        self,
        queries: np.ndarray,
        k: int,
        row_groups: np.ndarray | None,
        query_groups: np.ndarray | None,
    ) -> Neighbors:
        """L2 distances are left squared. With fewer than k rows to offer, the rest are NO_ROW."""
        count, width = queries.shape
        threads = thread_count() if count * self.rows.size > _WORK_WORTH_A_THREAD else 1
        # Many queries are shared among the threads. For a few, the rows are.
        shards = threads if count < _QUERY_TILE * threads else 1
        largest = min(_QUERIES_IN_BLOCK, max(1, _QUERY_BLOCK_VALUES // width))
        block_count = 1 if shards > 1 else threads * ceil(count / (threads * largest))
        size = min(largest, _round_up(ceil(count / max(1, block_count)), _QUERY_TILE))
        found = Neighbors(np.empty((count, k)), np.empty((count, k), np.int64))

        def search_block(block: slice) -> None:
            index, codes = self._index_for(queries[block])
            groups = row_groups, None if query_groups is None else query_groups[block]
            spans = _spans(range(len(self.rows)), ceil(len(self.rows) / shards))
            parts = parallel_map(lambda span: _scan(index, codes, span, k, *groups), spans)
            best = best_of(list(parts), k)
            found.distances[block], found.rows[block] = best.distances, best.rows

        list(parallel_map(search_block, blocks(count, 1, size)))
        return found

    def _index_for(self, queries: np.ndarray) -> tuple[_native.Index, np.ndarray]:
        if self._bytes and (codes := _as_bytes(queries)) is not None:
            return self._bytes, codes
        self._words = self._words or self._pack_words()
        return self._words, queries

    def _pack_bytes(self) -> _native.Index | None:
        if _as_bytes(self.rows[:1]) is None:
            return None
        index = _native.Index(instruction_set(), _native.Metric[self.metric], self.rows)

        def store(block: slice) -> bool:
            if (codes := _as_bytes(self.rows[block])) is not None:
                index.store(block.start, codes)
            return codes is not None

        return index if all(parallel_map(store, blocks(*self.rows.shape))) else None

    def _pack_words(self) -> _native.Index:
        grid = _fit_grid(self.rows, self.metric)
        index = _native.Index(instruction_set(), _native.Metric[self.metric], self.rows, *grid)
        list(parallel_map(lambda b: index.store(b.start, self.rows[b]), blocks(*self.rows.shape)))
        return index


def _scan(
    index: _native.Index,
    queries: np.ndarray,
    span: range,
    k: int,
    row_groups: np.ndarray | None,
    query_groups: np.ndarray | None,
) -> Neighbors:
    heaps = Neighbors(np.full((len(queries), k), np.inf), np.full((len(queries), k), NO_ROW))
    for rows in _spans(span, _WORK_IN_CALL // queries.size):
        stop_if_abandoned()
        index.scan(
            queries, rows.start, rows.stop, heaps.distances, heaps.rows, row_groups, query_groups
        )
    return heaps


def _fit_grid(rows: np.ndarray, metric: str) -> tuple[np.ndarray, float]:
    """A centre and a step that resolve typical rows finely, whatever the outliers."""
    sample = rows[fixed_sample(len(rows), max(8, min(256, (1 << 21) // rows.shape[1])))]
    sample = unit_rows(sample.astype(float)) if metric == "cosine" else sample.astype(float)
    centre = np.median(sample, axis=0)
    extents = np.linalg.norm(sample - centre, ord=np.inf if metric == "l1" else 2, axis=1)
    extent = np.quantile(extents, 0.95, method="lower") or extents.max() or 1.0
    return centre, float(np.clip(2 * extent / _native.GRID_REACH, 1e-100, 1e100))


def _as_bytes(rows: np.ndarray) -> np.ndarray | None:
    if rows.dtype == np.uint8:
        return rows
    with np.errstate(invalid="ignore"):
        codes = rows.astype(np.uint8)
    return codes if np.array_equal(codes, rows) else None


def _spans(rows: range, size: int) -> list[range]:
    size = _round_up(size, _native.ROW_ALIGNMENT)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _round_up(number: int, unit: int) -> int:
    return max(1, ceil(number / unit)) * unit
