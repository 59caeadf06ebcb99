"""What runs behind the page: features on a thread, and the real run in a process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from firstsight.errors import FirstsightError
from firstsight.labelling.real_run import RealRun
from firstsight.labelling.workbench import Workbench
from firstsight.utils.progress import watching

_SECONDS_TO_STOP = 3


class Background:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self.run: RealRun | None = None
        self._progress: dict[str, Any] | None = {"task": "Starting", "done": 0, "total": 1}
        self._failure: str | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        loader = threading.Thread(target=copy_context().run, args=[self._load], daemon=True)
        loader.start()
        try:
            yield
        finally:
            self._bench.pile.stopping.set()
            if self.run:
                self.run.stop()
            loader.join(_SECONDS_TO_STOP)

    def train(self) -> None:
        if not self.run or self.run.state != "running":
            bench = self._bench
            self.run = RealRun(bench.ledger.table.path, bench.pile.folder, bench.settings)

    def status(self) -> dict[str, Any]:
        run = self.run and self.run.status()
        return {"progress": self._progress, "failure": self._failure, "run": run}

    def _load(self) -> None:
        def watch(task: str, done: int, total: int) -> None:
            self._progress = {"task": task, "done": done, "total": total}

        try:
            with watching(watch):
                self._bench.load()
                self._bench.pile.prepare_pictures()
        except Exception as error:  # labelling can go on without guesses, if the page says why
            self._failure = str(error) or type(error).__name__
            if not isinstance(error, FirstsightError) and not self._bench.pile.stopping.is_set():
                raise
        finally:
            self._progress = None
