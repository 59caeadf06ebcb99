"""Threads. Native loops, ONNX Runtime and Pillow release the GIL, so one small pool serves all."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from math import ceil
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController, threadpool_limits

from firstsight import _native
from firstsight.errors import FirstsightError

Item = TypeVar("Item")
Result = TypeVar("Result")

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
# Set inside a task of `parallel_map`: the event that says nobody waits for it any more.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_FIRST_PROCESS = os.getpid()
_limiting_blas = threading.Lock()


def instruction_set() -> str:
    """The fastest that this processor has, or the one that $FIRSTSIGHT_SIMD names."""
    available = _native.instruction_sets()
    name = os.environ.get("FIRSTSIGHT_SIMD") or available[0]
    if name not in available:
        raise FirstsightError(
            f"FIRSTSIGHT_SIMD is {name}; this machine has {', '.join(available)}."
        )
    return name


def thread_count() -> int:
    if _abandoned.get() is not None:
        return 1  # the other cores are busy with this task's siblings
    if chosen := _threads.get():
        return chosen
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit) > 0:
        return int(limit)
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, cpu_quota() or cores)


@cache
def cpu_quota(root: Path = Path("/sys/fs/cgroup")) -> int | None:
    """How many cores' time a container may use, by Linux's control groups, version 2 or 1.

    joblib knows too, but importing it adds 0.13 s to the 0.6 s that `predict` takes.
    """
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or "max" for no limit
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
            return ceil(quota / period) if quota > 0 else None
    return None


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    if count is not None and count < 1:
        raise FirstsightError(f"--threads must be at least 1, not {count}.")
    limit = count or (cpu_quota() and thread_count())
    with pool_of(count), threadpool_limits(limit) if limit else nullcontext():
        yield


@contextmanager
def pool_of(count: int | None) -> Iterator[None]:
    """Sets our own threads for the calling thread, and leaves other libraries' alone."""
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Gives BLAS one thread: its idle ones spin, and would starve ours.

    The first to enter sets the limit and restores it, as threadpoolctl obeys only one thread.
    """
    with ExitStack() as stack:
        if _limiting_blas.acquire(blocking=False):
            stack.callback(_limiting_blas.release)
            stack.enter_context(_blas().limit(limits=1))
        yield


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="firstsight")


def is_forked() -> bool:
    """A child has none of its parent's threads."""
    return os.getpid() != _FIRST_PROCESS


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def stop_if_abandoned() -> None:
    """Long tasks call this between steps, which is how Ctrl-C reaches other threads."""
    if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
        raise CancelledError


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order, computed only a few items ahead, so that memory stays bounded."""
    threads, items = thread_count(), iter(items)
    first = list(islice(items, 2 if threads > 1 else 0))
    is_lone, items = len(first) < 2, chain(iter(first), items)
    del first  # the items may be large
    if is_lone:  # it runs here, where it may use all the threads itself
        for item in items:
            stop_if_abandoned()
            yield work(item)
        return

    abandoned = threading.Event()

    def task(item: Item) -> Result:
        _abandoned.set(abandoned)
        stop_if_abandoned()
        return work(item)

    pending: deque[Future[Result]] = deque()
    with serial_blas():
        try:
            for item in items:
                pending.append(_pool(threads).submit(task, item))
                if len(pending) > 4 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            abandoned.set()
            wait(pending)
