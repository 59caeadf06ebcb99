import os
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from firstsight import _native
from firstsight.neighbors import packed
from firstsight.neighbors.exact import ExactIndex
from firstsight.neighbors.screens import are_smooth
from firstsight.utils.parallel import use_threads

SCIPY_NAMES = {"l1": "cityblock", "l2": "euclidean", "cosine": "cosine"}
shapes = st.tuples(st.integers(1, 200), st.integers(1, 70), st.integers(1, 90), st.integers(0, 999))


def assert_equals_brute_force(rows, queries, metric, k):
    distances = cdist(queries.astype(float), rows.astype(float), SCIPY_NAMES[metric])
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :k]
    found = ExactIndex(rows, metric).search(queries, k)
    np.testing.assert_array_equal(found.rows, nearest)
    expected = np.take_along_axis(distances, nearest, 1)
    np.testing.assert_allclose(found.distances, expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("metric", ["l1", "l2"])
@given(shapes, st.sampled_from([2, 256]), st.sampled_from([np.uint8, np.float32, np.float64]))
def test_bytes_equal_brute_force(simd, metric, shape, levels, dtype):
    count, queries, width, seed = shape
    values = np.random.default_rng(seed).integers(levels, size=(count + queries, width))
    values = values.astype(dtype)
    assert_equals_brute_force(values[:count], values[count:], metric, 1 + seed % count)


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@given(shapes, st.sampled_from([np.float32, np.float64]), st.sampled_from([0, 1, 4]))
def test_floats_equal_brute_force(simd, metric, shape, dtype, wildness):
    count, queries, width, seed = shape
    random = np.random.default_rng(seed)
    values = random.normal(size=(count + queries, width + 2))
    values *= np.exp(wildness * random.normal(size=(count + queries, 1)))
    values = (values * np.exp(wildness / 2 * random.normal(size=width + 2))).astype(dtype)
    assert_equals_brute_force(values[:count], values[count:], metric, 1 + seed % min(count, 12))


@pytest.mark.parametrize("metric", ["l1", "l2"])
def test_neighbours_far_closer_than_the_grid_resolves(simd, metric):
    random = np.random.default_rng(0)
    centres = 1000 * random.normal(size=(20, 24))
    values = np.repeat(centres, 40, axis=0) + 0.05 * random.normal(size=(800, 24))
    assert_equals_brute_force(values[1::2].copy(), values[::2].copy(), metric, 3)


def test_fractional_queries_against_byte_rows():
    random = np.random.default_rng(0)
    rows = random.integers(256, size=(100, 9), dtype=np.uint8)
    assert_equals_brute_force(rows, random.uniform(-20, 300, (10, 9)), "l2", 4)


def test_one_fraction_late_in_the_rows_is_not_rounded():
    rows = np.zeros((3000, 1000), np.float32)
    rows[-1, -1] = 0.25
    query = np.eye(1, 1000, 999, dtype=np.float32)
    assert ExactIndex(rows, "l1").search(query, 1).distances == 0.75


@pytest.mark.parametrize("metric", ["l1", "l2"])
class TestNumbers:
    def test_bytes_do_not_wrap(self, simd, metric):
        found = ExactIndex(np.uint8([[255], [10]]), metric).search(np.uint8([[0]]), 2)
        assert found.distances.tolist() == [[10, 255]]

    def test_a_whole_photo_does_not_overflow(self, simd, metric):
        width = 224 * 224 * 3
        rows = np.repeat(np.uint8([[0], [255]]), width, axis=1)
        far = 255 * (width if metric == "l1" else np.sqrt(width))
        np.testing.assert_allclose(
            ExactIndex(rows, metric).search(rows, 2).distances, [[0, far]] * 2, rtol=1e-15
        )

    def test_close_floats_are_not_at_zero(self, simd, metric):
        found = ExactIndex(np.float32([[0.7125930]]), metric).search(np.float32([[0.7123166]]), 1)
        assert found.distances.item() == pytest.approx(0.0002764, abs=1e-7)

    @pytest.mark.parametrize("batch", [1, 5000])
    def test_far_from_the_origin(self, simd, metric, batch):
        rows = 10000 + np.float32([[100, 100], [4, 6], [1, 2], [0, 0]])
        found = ExactIndex(rows, metric).search(np.full((batch, 2), 10000, np.float32), 4)
        assert (found.rows == [3, 2, 1, 0]).all()

    @pytest.mark.parametrize("threads", [1, 2, 5])
    @pytest.mark.parametrize("value", [7, 0.3])
    def test_equal_rows_come_in_order(self, simd, metric, threads, value):
        rows = np.full((10, 5), float(value))
        with use_threads(threads):
            assert ExactIndex(rows, metric).search(rows[:1], 3).rows.tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("metric", SCIPY_NAMES)
def test_same_bits_on_any_instruction_set_thread_count_and_batch(metric, monkeypatch):
    monkeypatch.setattr(packed, "_WORK_WORTH_A_THREAD", 0)
    monkeypatch.setattr(packed, "_WORK_IN_CALL", 10_000)
    values = np.random.default_rng(0).integers(-2, 3, (1200, 11)) / 3
    rows, queries, answers = values[:1000], values[1000:], set()
    for name in _native.instruction_sets():
        monkeypatch.setenv("FIRSTSIGHT_SIMD", name)
        for threads, batch in [(1, 200), (3, 200), (3, 7)]:
            with use_threads(threads):
                index = ExactIndex(rows, metric)
                found = [index.search(queries[i : i + batch], 9) for i in range(0, 200, batch)]
            answers.add(np.vstack([np.hstack([f.distances, f.rows]) for f in found]).tobytes())
    assert len(answers) == 1


def test_a_zero_row_is_at_cosine_distance_one():
    rows = np.array([[0.0, 0], [-1, 0], [3, 0]])
    found = ExactIndex(rows, "cosine").search(np.array([[2.0, 0], [0, 0]]), 3)
    assert found.rows.tolist() == [[2, 0, 1], [0, 1, 2]]
    assert found.distances.tolist() == [[0, 1, 2], [1, 1, 1]]


def test_a_query_never_gets_its_own_group():
    rows = np.random.default_rng(0).normal(size=(90, 4))
    groups = np.arange(90) % 3
    distances = np.where(groups[:, None] == groups, np.inf, cdist(rows, rows))
    index = ExactIndex(rows, "l2")
    assert (index.search(rows, 5, groups, groups).rows == distances.argsort()[:, :5]).all()
    with pytest.raises(ValueError, match="k=61"):
        index.search(rows, 61, groups, groups)


def test_many_byte_queries_make_no_float_copy():
    queries = np.random.default_rng(0).integers(256, size=(40_000, 1000), dtype=np.uint8)
    index = ExactIndex(queries[:50], "l2")
    tracemalloc.start()
    index.search(queries, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < queries.nbytes / 10


def test_pickles_hold_plain_rows():
    rows = np.random.default_rng(0).normal(size=(500, 8))
    stored = pickle.dumps(ExactIndex(rows, "l1"))
    assert len(stored) < rows.nbytes + 1000
    assert pickle.loads(stored).search(rows[7:8], 1).rows == 7


def test_ctrl_c_ends_a_long_search(monkeypatch):
    """The signal comes from another Python thread, which can run only if the GIL is free."""
    blocks_done, best_of = [], packed.best_of
    monkeypatch.setattr(packed, "best_of", lambda *a: blocks_done.append(1) or best_of(*a))
    rows = np.random.default_rng(0).integers(256, size=(200_000, 256), dtype=np.uint8)
    index = ExactIndex(rows, "l2")
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        index.search(rows, 1)
    assert len(blocks_done) < 100  # of 209


def test_native_code_refuses_wrong_shapes():
    rows = np.zeros((4, 3), np.uint8)
    index = _native.Index("portable", _native.Metric.l2, rows, np.arange(len(rows)))
    heaps = np.zeros((4, 2)), np.zeros((4, 2), np.int64)
    for call in (
        lambda: index.store(2, rows),
        lambda: index.store(0, rows.astype(float)),
        lambda: index.scan(np.zeros((4, 5), np.uint8), 0, 4, *heaps, None, None),
        lambda: index.scan(rows, 0, 5, *heaps, None, None),
        lambda: index.scan(rows[:3], 0, 4, *heaps, None, None),
        lambda: index.scan(rows, 0, 4, *heaps, np.arange(3), np.arange(4)),
    ):
        with pytest.raises(ValueError):
            call()


@pytest.mark.parametrize("metric", ["l1", "l2", "cosine"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_ordering_abandoning_and_8_bit_screening_change_no_answer(simd, metric, dtype, monkeypatch):
    random = np.random.default_rng(0)
    X = (128 + 12 * random.normal(size=(8400, 6)) @ random.normal(size=(6, 300))).clip(0, 255)
    X, groups = X.astype(dtype), np.arange(8400) % 7
    X[4000:4003] = X[100]
    monkeypatch.setattr(
        "firstsight.neighbors.packed._FAST_BYTE_PRODUCTS", _native.instruction_sets()
    )
    monkeypatch.setattr("firstsight.neighbors.screens._MOST_GROWTH", 99)
    found = ExactIndex(X, metric).search(X[70:130], 4, groups, groups[70:130])
    distances = cdist(X[70:130], X, {"l1": "cityblock", "l2": "euclidean"}.get(metric, metric))
    distances[groups[70:130, None] == groups] = np.inf
    np.testing.assert_array_equal(found.rows, np.argsort(distances, kind="stable")[:, :4])


@pytest.mark.parametrize("metric", ["l1", "l2"])
@given(shapes, st.sampled_from([2, 8, 256]), st.sampled_from([1, 4]))
def test_screening_by_means_changes_no_answer(simd, metric, shape, levels, run):
    """Runs of equal bytes make the bound tight, and few levels make rounding matter."""
    count, queries, width, seed = shape
    random = np.random.default_rng(seed)
    values = random.integers(levels, size=(count + queries, width), dtype=np.uint8)
    values = values.repeat(run, axis=1)[:, :width].copy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packed, "_ROWS_A_NEIGHBOUR_FOR_A_SCREEN", 0)
        patch.setattr(packed, "_MEANS_FROM_ROWS", 0)
        patch.setattr(packed, "_MEANS_FROM_WIDTH", {metric: 0})
        patch.setattr(packed, "_FAST_BYTE_PRODUCTS", ())
        patch.setattr(packed, "are_smooth", lambda *_: True)
        assert_equals_brute_force(values[:count], values[count:], metric, 1 + seed % min(count, 9))


@pytest.mark.parametrize("metric", ["l1", "l2"])
def test_only_smooth_bytes_are_screened_by_means(metric):
    noise = np.random.default_rng(0).integers(256, size=(300, 201), dtype=np.uint8)
    assert not are_smooth(noise, metric)
    assert are_smooth(noise[:, :13].repeat(16, axis=1)[:, :201], metric)


def test_many_pixels_are_packed_as_means_alone_and_keep_to_groups():
    X = np.random.default_rng(0).integers(256, size=(17_000, 16), dtype=np.uint8).repeat(33, axis=1)
    rows, groups = packed.PackedRows(X, "l1"), np.arange(len(X)) % 7
    found = rows.search(X[:40].astype(np.float32), 3, groups, groups[:40])
    distances = np.where(groups[:40, None] == groups, np.inf, cdist(X[:40], X, "cityblock"))
    np.testing.assert_array_equal(found.rows, np.argsort(distances, kind="stable")[:, :3])
    assert list(rows._indexes) == ["_pack_means"]
