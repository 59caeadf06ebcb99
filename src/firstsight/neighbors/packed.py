"""Rows packed for the native kernels. native/neighbors/search.h tells how they work.

Rows that hold byte values are searched as bytes. If they are many, wide and smooth, as pixels are,
their means screen them first (native/neighbors/means.h). Other rows are screened on a grid and the
survivors measured in float64 (native/neighbors/grid.h). All give the order (distance, row).
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import Any, TypeVar

import numpy as np

from firstsight import _native
from firstsight.neighbors.ordering import Ordering
from firstsight.neighbors.screens import are_smooth, byte_grid, word_grid
from firstsight.utils.arrays import blocks
from firstsight.utils.parallel import instruction_set, parallel_map, stop_if_abandoned, thread_count

NO_ROW = np.iinfo(np.int64).max
Packed = TypeVar("Packed")

_QUERY_TILE = 30  # a multiple of every kernel's tile
_QUERIES_IN_BLOCK = 32 * _QUERY_TILE
_QUERY_BLOCK_VALUES = 1 << 22
_WORK_IN_CALL = 1 << 33  # multiplications between two chances to answer Ctrl-C
_WORK_WORTH_A_THREAD = 1 << 22
_ORDERED_FROM_ROWS, _ORDERED_FROM_WIDTH, _QUERY_LEAF = 8192, 128, 18
_ROWS_A_NEIGHBOUR_FOR_A_SCREEN = 2000  # with fewer, measuring the survivors outweighs the scan
_MEANS_FROM_ROWS, _MEANS_FROM_WIDTH = 16_384, {"l1": 512, "l2": 1024}
_FAST_BYTE_PRODUCTS = ("amx", "avx512-vnni", "avx-vnni", "neon-i8mm", "neon-dot")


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
    """Packs `rows` at the first search that needs it. It keeps a reference to them, not a copy."""

    def __init__(self, rows: np.ndarray, metric: str) -> None:
        self.rows, self.metric = rows, metric
        self._ordering, self._order = None, np.arange(len(rows))
        if len(rows) >= _ORDERED_FROM_ROWS and rows.shape[1] >= _ORDERED_FROM_WIDTH:
            self._ordering = Ordering(rows, metric)
            *whole, last = self._ordering.leaves(rows, _native.ROW_ALIGNMENT)
            # Shuffled, so that every query soon meets some rows that are near it.
            self._order = np.append(np.random.default_rng(0).permutation(whole), last)
        self._indexes: dict[str, Any] = {}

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

        order = np.arange(count)
        if self._ordering and count > _QUERY_TILE:
            order = np.concatenate(self._ordering.leaves(queries, _QUERY_LEAF))
        for_bytes = self._for_bytes(queries, k)
        index = for_bytes or self._for_floats(k)

        def search_block(part: slice) -> None:
            codes = queries[block := order[part]]
            codes = codes.astype(np.uint8, copy=False) if for_bytes else codes
            groups = row_groups, None if query_groups is None else query_groups[block]
            spans = _spans(range(len(self.rows)), ceil(len(self.rows) / shards))
            parts = parallel_map(lambda span: _scan(index, codes, span, k, *groups), spans)
            best = best_of(list(parts), k)
            found.distances[block], found.rows[block] = best.distances, best.rows

        list(parallel_map(search_block, blocks(count, 1, size)))
        return found

    def _for_bytes(self, queries: np.ndarray, k: int) -> _native.Index | None:
        if self.metric == "cosine" or _as_bytes(self.rows[:1]) is None:
            return None
        if any(_as_bytes(queries[part]) is None for part in blocks(*queries.shape)):
            return None
        # Fast byte products speed up a full L2 scan, but not the measuring of survivors.
        is_faster = self.metric == "l1" or instruction_set() not in _FAST_BYTE_PRODUCTS
        is_worth_it = is_faster and len(self.rows) >= _ROWS_A_NEIGHBOUR_FOR_A_SCREEN * k
        means = self._once(self._pack_means) if is_worth_it else None
        return means or self._once(self._pack_bytes)

    def _for_floats(self, k: int) -> _native.Index:
        is_faster = self.metric == "l1" or instruction_set() in _FAST_BYTE_PRODUCTS
        is_worth_it = is_faster and len(self.rows) >= _ROWS_A_NEIGHBOUR_FOR_A_SCREEN * k
        coarse = self._once(self._pack_on_byte_grid) if is_worth_it else None
        return coarse or self._once(self._pack_on_word_grid)

    def _once(self, pack: Callable[[], Packed]) -> Packed:
        # Not cached_property: Python 3.11 locks it class-wide, and packing waits for threads.
        if pack.__name__ not in self._indexes:
            self._indexes[pack.__name__] = pack()
        return self._indexes[pack.__name__]

    def _pack_on_byte_grid(self) -> _native.Index | None:
        grid = byte_grid(self.rows, self.metric)
        return self._filled(self._empty_index(*grid)) if grid else None

    def _pack_on_word_grid(self) -> _native.Index:
        return self._filled(self._empty_index(*word_grid(self.rows, self.metric)))

    def _pack_means(self) -> _native.Index | None:
        count, width = self.rows.shape
        is_large = count >= _MEANS_FROM_ROWS and width >= _MEANS_FROM_WIDTH[self.metric]
        if not (self.rows.dtype == np.uint8 and is_large and are_smooth(self.rows, self.metric)):
            return None
        return self._filled(self._empty_index(by_means=True))

    def _pack_bytes(self) -> _native.Index | None:
        index = self._empty_index()

        def store(block: slice) -> bool:
            if (codes := _as_bytes(self.rows[self._order[block]])) is not None:
                index.store(block.start, codes)
            return codes is not None

        return index if all(parallel_map(store, blocks(*self.rows.shape))) else None

    def _filled(self, index: _native.Index) -> _native.Index:
        def store(block: slice) -> None:
            index.store(block.start, self.rows[self._order[block]])

        list(parallel_map(store, blocks(*self.rows.shape)))
        return index

    def _empty_index(self, *grid: Any, **options: Any) -> _native.Index:
        kernel = instruction_set(), _native.Metric[self.metric]
        return _native.Index(*kernel, self.rows, self._order, *grid, **options)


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
