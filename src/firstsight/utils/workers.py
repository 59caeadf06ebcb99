"""Work that may run elsewhere. `cluster/` supplies the workers, and without them it runs here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class Workers(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks can run at once."""

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order. `work` must pickle, and may be run more than once for an item."""


_workers: ContextVar[Workers | None] = ContextVar("workers", default=None)


@contextmanager
def use_workers(workers: Workers) -> Iterator[None]:
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def current_workers() -> Workers | None:
    return _workers.get()


def worker_slots() -> int:
    return workers.slots if (workers := _workers.get()) else 1


def distributed_map(
    work: Callable[[Item], Result], items: Iterable[Item], locally: Map = map
) -> Iterator[Result]:
    return workers.map(work, items) if (workers := _workers.get()) else locally(work, items)
