"""What runs behind the page: features on a thread, and the real run in a process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any

from firstsight.errors import FirstsightError
from firstsight.labelling.real_run import RealRun, check_can_train, train_arguments
from firstsight.labelling.workbench import Workbench
from firstsight.utils.progress import watching

_SECONDS_TO_STOP = 3


class Background:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self.run: RealRun | None = None
        self.progress: dict[str, Any] | None = {"task": "Starting", "done": 0, "total": 1}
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
            check_can_train(self._bench)
            self._bench.ledger.complete()
            self.run = RealRun(train_arguments(self._bench))
            self._bench.ledger.note(run=str(self.run.output))

    def report(self) -> Path | None:
        """The newest run's that has one, even from before a restart."""
        runs = [step.run for step in self._bench.ledger.journal.steps if step.run]
        reports = (Path(run, "report.html") for run in reversed(runs))
        return next((report for report in reports if report.is_file()), None)

    def status(self) -> dict[str, Any]:
        run = self.run.status() if self.run else None
        if not run and (report := self.report()):
            run = {"state": "done", "output": str(report.parent), "said": ""}
        return {"progress": self.progress, "failure": self._failure, "run": run}

    def _load(self) -> None:
        def watch(task: str, done: int, total: int) -> None:
            self.progress = {"task": task, "done": done, "total": total}

        try:
            with watching(watch):
                self._bench.load()
                self._bench.pile.prepare_pictures()
        except Exception as error:  # labelling can go on without guesses, if the page says why
            self._failure = str(error) or type(error).__name__
            if not isinstance(error, FirstsightError) and not self._bench.pile.stopping.is_set():
                raise
        finally:
            self.progress = None
