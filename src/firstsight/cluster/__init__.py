"""--cluster: workers from Dask's distributed scheduler. No other package knows of Dask."""

from collections.abc import Iterator
from contextlib import contextmanager

from firstsight.errors import import_extra
from firstsight.utils.workers import use_workers


@contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    import_extra("distributed", "cluster", "--cluster")
    from firstsight.cluster.connection import connected

    with connected(address) as workers, use_workers(workers):
        yield
