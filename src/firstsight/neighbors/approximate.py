"""Approximate search on FAISS's HNSW graph, tuned until its measured recall is good enough."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import numpy as np

from firstsight.errors import import_extra
from firstsight.neighbors.exact import ExactIndex
from firstsight.neighbors.packed import Neighbors, best_of
from firstsight.utils.arrays import blocks, fixed_sample, unit_rows
from firstsight.utils.files import derived
from firstsight.utils.parallel import is_forked, thread_count

RECALL_AT = 10
TARGET_RECALL = 0.97  # so that a sample's luck still leaves 0.95
_PROBES = 500
_LINKS = 24
_BEAMS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024)
_TUNING = struct.Struct("<dq")  # recall and beam width, ahead of FAISS's bytes in the cache


class ApproximateIndex:
    """`recall` is recall@10 on rows that were kept out of the graph while it was measured."""

    def __init__(self, rows: np.ndarray, metric: str) -> None:
        self.rows, self.metric = rows, metric
        self._faiss = import_extra("faiss", "ann", "Approximate search")
        probes = fixed_sample(len(rows), min(_PROBES, len(rows) // 5))
        self._probe_count = len(probes)
        self._order = np.concatenate([np.setdiff1d(np.arange(len(rows)), probes), probes])

        key = sha256(f"{rows.shape} {rows.dtype} {metric} {self._faiss.__version__}".encode())
        key.update(rows.data)
        with self._our_threads():
            stored = derived(f"hnsw-{key.hexdigest()}", self._build)
        self.recall, self._beam = _TUNING.unpack_from(stored)
        self._graph = self._faiss.deserialize_index(np.frombuffer(stored, "B", -1, _TUNING.size))

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, str]]:
        return ApproximateIndex, (self.rows, self.metric)

    def search(self, queries: np.ndarray, k: int) -> Neighbors:
        found = self._walk(self._graph, queries, k, round(self._beam * max(1, k / RECALL_AT)))
        # Among many equal rows a walk can end early, with fewer than k found.
        if (short := ~np.isfinite(found.distances).all(axis=1)).any():
            exact = ExactIndex(self.rows, self.metric).search(queries[short], k)
            found.distances[short], found.rows[short] = exact.distances, exact.rows
        return found

    def _build(self) -> bytes:
        faiss, (count, width) = self._faiss, self.rows.shape
        kind = faiss.METRIC_L1 if self.metric == "l1" else faiss.METRIC_L2
        graph = faiss.IndexHNSWFlat(width, _LINKS, kind)
        graph.hnsw.efConstruction = 80
        others, probes = np.split(self._order, [count - self._probe_count])
        for block in blocks(len(others), width, 1 << 24):
            graph.add(self._prepared(self.rows[others[block]]))
        recall, beam = self._tune(graph, probes) if len(probes) else (1.0, _BEAMS[0])
        graph.add(self._prepared(self.rows[probes]))
        return _TUNING.pack(recall, beam) + faiss.serialize_index(graph).tobytes()

    def _tune(self, graph: Any, probes: np.ndarray) -> tuple[float, int]:
        k, queries = min(RECALL_AT, graph.ntotal), self.rows[probes]
        is_probe = np.isin(np.arange(len(self.rows)), probes).astype(np.int64)
        truth = ExactIndex(self.rows, self.metric).search(queries, k, is_probe, is_probe[probes])
        for beam in _BEAMS:
            found = self._walk(graph, queries, k, beam)
            # By distance, so that one of several equal rows is as good as another.
            recall = float(np.mean(found.distances <= truth.distances[:, -1:] * (1 + 1e-5) + 1e-12))
            if recall >= TARGET_RECALL:
                break
        return recall, beam

    def _walk(self, graph: Any, queries: np.ndarray, k: int, beam: int) -> Neighbors:
        settings = self._faiss.SearchParametersHNSW(efSearch=beam)
        with self._our_threads():
            distances, places = graph.search(self._prepared(queries), k, params=settings)
        distances = np.where(places < 0, np.inf, distances.astype(float))
        if self.metric != "l1":
            distances = np.sqrt(distances) if self.metric == "l2" else distances / 2
        return best_of([Neighbors(distances, self._order[places])], k)

    @contextmanager
    def _our_threads(self) -> Iterator[None]:
        before = self._faiss.omp_get_max_threads()
        self._faiss.omp_set_num_threads(1 if is_forked() else thread_count())  # OpenMP would hang
        try:
            yield
        finally:
            self._faiss.omp_set_num_threads(before)

    def _prepared(self, rows: np.ndarray) -> np.ndarray:
        return (unit_rows(rows) if self.metric == "cosine" else rows).astype(np.float32)
