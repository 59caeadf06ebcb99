"""How long work says where it is. The library only reports; the command line draws the bars."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Watcher = Callable[[str, int, int], None]  # the task, steps done, steps in all
NOTICE = -1  # in place of the steps in all, for a line that is only to be said

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def announce(notice: str) -> None:
    if watcher := _watcher.get():
        watcher(notice, 0, NOTICE)


def tracked(items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    watcher = _watcher.get() or (lambda *_: None)
    watcher(task, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        watcher(task, done, total)


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._start = time.perf_counter()

    def lap(self, step: str) -> None:
        spent = time.perf_counter() - self._start
        self.seconds[step] = round(spent - sum(self.seconds.values()), 3)
