import numpy  # noqa: F401  (it loads BLAS)
import pytest
from threadpoolctl import threadpool_info

from firstsight.utils import parallel
from firstsight.utils.parallel import parallel_map, serial_blas, use_threads


def blas_threads():
    """Of those with a pool of their own. FAISS brings one that follows OpenMP."""
    pooled = [info for info in threadpool_info() if info.get("threading_layer") == "pthreads"]
    return {info["num_threads"] for info in pooled}


@pytest.mark.skipif(not blas_threads(), reason="NumPy has another kind of BLAS here")
def test_blas_has_one_thread_inside_tasks_and_its_own_again_after_them():
    def task(_):
        with serial_blas():
            return blas_threads()

    parallel._blas.cache_clear()  # other tests may have loaded another BLAS since
    with use_threads(2):
        assert list(parallel_map(task, range(20))) == [{1}] * 20
        assert blas_threads() == {2}
        assert task(0) == {1}
        assert blas_threads() == {2}


def test_results_come_in_order_and_only_a_few_ahead():
    taken = []
    with use_threads(2):
        results = parallel_map(lambda n: n * n, (taken.append(n) or n for n in range(100)))
        assert next(results) == 0
        assert len(taken) < 20
        assert list(results) == [n * n for n in range(1, 100)]
