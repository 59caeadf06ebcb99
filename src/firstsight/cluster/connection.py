"""Reaching a scheduler, checking its workers, and handing them tasks. Dask does the retries."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from firstsight import __version__
from firstsight.cluster import tasks
from firstsight.cluster.local import local_cluster
from firstsight.cluster.serialization import SharedFolder, shared_folder, unseen
from firstsight.errors import FirstsightError
from firstsight.utils.workers import Item, Result

CONNECT_SECONDS, WORKERLESS_SECONDS = 10, 60
_POLL_SECONDS = 2
_AHEAD = 4  # tasks for each slot, so that none idles while results are taken in order


class DaskWorkers:
    def __init__(self, client: Client, folder: SharedFolder) -> None:
        self._client, self._folder = client, folder
        self._slots = 0
        self._wait_for_a_worker()

    @property
    def slots(self) -> int:
        return self._slots

    def check(self) -> None:
        try:
            versions = self._client.run(version, "firstsight")
        except ImportError as error:
            raise FirstsightError("firstsight is not installed on every worker.") from error
        for worker, theirs in versions.items():
            if theirs != __version__:
                raise FirstsightError(f"{worker} has firstsight {theirs}, not {__version__}.")
        if not all(self._client.run(os.path.isdir, str(self._folder.path)).values()):
            raise FirstsightError(unseen(self._folder.path))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        pickled, _kept_alive = self._folder.pack(work)
        work_file = self._folder.file_of(_also_kept := np.frombuffer(pickled, np.uint8))
        pending: deque[tuple[Future, object]] = deque()
        for item in items:
            packed, kept_alive = self._folder.pack(item)
            with _naming_failures():
                future = self._client.submit(tasks.run, work_file, packed, pure=False)
            pending.append((future, kept_alive))
            if len(pending) > _AHEAD * self._slots:
                yield self._first_result(pending)
        while pending:
            yield self._first_result(pending)

    def _first_result(self, pending: deque[tuple[Future, object]]) -> Any:
        future, _kept_alive = pending.popleft()
        with _naming_failures():
            while True:
                try:
                    return future.result(timeout=_POLL_SECONDS)
                except TimeoutError:
                    if future.status == "error":  # the task's own
                        raise
                    self._wait_for_a_worker()

    def _wait_for_a_worker(self) -> None:
        deadline = time.monotonic() + WORKERLESS_SECONDS
        while not (slots := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                raise FirstsightError(
                    f"The scheduler has had no workers for {WORKERLESS_SECONDS} seconds. Start "
                    f"some with: dask worker {self._client.scheduler.address}"
                )
            time.sleep(0.2)
        self._slots = slots


@contextmanager
def connected(address: str) -> Iterator[DaskWorkers]:
    with ExitStack() as stack:
        stack.enter_context(_quiet_dask())
        folder = stack.enter_context(shared_folder())
        target = stack.enter_context(local_cluster()) if address == "local" else address
        try:
            seconds = WORKERLESS_SECONDS if address == "local" else CONNECT_SECONDS
            client = Client(target, timeout=seconds, set_as_default=False)
        except (OSError, ValueError) as error:
            raise FirstsightError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Start one with "
                "`dask scheduler`, or use --cluster local."
            ) from error
        stack.callback(_leave, client)
        with _naming_failures():
            workers = DaskWorkers(client, folder)
            workers.check()
        yield workers


def _leave(client: Client) -> None:
    if client.status == "running":
        with suppress(OSError, CancelledError):
            client.run(tasks.forget, on_error="ignore")
    client.close()


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Each failure gets one message of ours, in place of Dask's tracebacks."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with dask.config.set({"distributed.comm.timeouts.connect": CONNECT_SECONDS}):
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def _naming_failures() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise FirstsightError(
            "A task killed every worker that tried it, perhaps for want of memory. Dask counts "
            "mapped files as memory, so start workers with --memory-limit 0."
        ) from error
    except (CancelledError, CommClosedError, OSError) as error:
        raise FirstsightError(
            f"The cluster was lost ({error}). The features computed so far are cached."
        ) from error
