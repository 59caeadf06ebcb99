"""--log: a line of JSON for each answer, with the time, the model and the image's hash."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from firstsight.errors import FirstsightError

_LONGEST_LINE = 1 << 22


class AnswerLog:
    """Lines are only ever added, and each is whole or absent. Threads may share it."""

    def __init__(self, path: Path, model: str) -> None:
        self.path, self._model, self._lock = path, model, threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b", buffering=0)
        except OSError as error:
            raise FirstsightError(f"Cannot write {path}: {error.strerror}.") from error
        self._drop_cut_line()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, row: dict[str, Any], image_hash: str | list[str] | None) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        entry = {"time": now, "model": self._model, "hash": image_hash} | row
        line = json.dumps(entry).encode() + b"\n"
        with self._lock:
            try:
                while line:
                    line = line[self._file.write(line) :]
            except OSError as error:
                with suppress(OSError):
                    self._drop_cut_line()
                raise FirstsightError(f"Cannot write {self.path}: {error.strerror}.") from error

    def entries(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            for line in file:
                with suppress(ValueError):  # a line that someone has edited
                    if isinstance(entry := json.loads(line), dict):
                        yield entry

    def _drop_cut_line(self) -> None:
        """A kill or a full disk may have left half of one, which would swallow the next."""
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(0)
        if not b'{"time": '.startswith(self._file.read(9)):
            self._file.close()
            raise FirstsightError(f"{self.path} is not a log of answers. Give --log a new file.")
        self._file.seek(max(0, size - _LONGEST_LINE))
        if cut := self._file.read().rpartition(b"\n")[2]:
            self._file.truncate(size - len(cut))
