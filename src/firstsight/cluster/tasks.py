"""What runs on a worker."""

import pickle
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

from distributed import get_worker

from firstsight.cluster.serialization import mapped
from firstsight.utils.parallel import pool_of

_unpacking = threading.Lock()


def run(work: Path, item: bytes) -> Any:
    with _unpacking:
        function = _unpacked(work)
    with pool_of(get_worker().state.nthreads):
        return function(pickle.loads(item))


def forget() -> None:
    """Workers outlive a run, and must not hold on to its files."""
    _unpacked.cache_clear()


@lru_cache(maxsize=3)
def _unpacked(work: Path) -> Any:
    """Kept, since it may hold a backbone or packed rows that took seconds to make."""
    return pickle.loads(mapped(work).data)
