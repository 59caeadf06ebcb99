"""Files as they arrive in watched folders. A thread reads each as soon as it is at rest.

So a camera that overwrites one name loses no frame while the model is busy with the last.
"""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from firstsight.data.files.hashes import is_large_file

_PAUSE, _AT_REST = 0.02, 0.05  # seconds between looks, and for which a file must be unchanged
_MOST_WAITING, _MOST_TAKEN = 32, 16
_BEING_WRITTEN = (".part", ".partial", ".tmp", ".crdownload", ".filepart")

Version = tuple[int, int, int]  # a file's size, time and number


@dataclass(frozen=True)
class Arrival:
    path: Path
    version: Version
    sample: bytes | Path  # a large file is left where it is
    time: float

    @property
    def is_unchanged(self) -> bool:
        return _version_of(self.path) == self.version


class Arrivals:
    def __init__(self, files: Callable[[], list[Path]], done: list[Path]) -> None:
        self._files = files
        self._read = {path: _version_of(path) for path in done}
        self._waiting: queue.Queue[Arrival | Exception] = queue.Queue(_MOST_WAITING)
        self._has_ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()

    def take(self) -> list[Arrival]:
        """Those that are waiting, or none after a second."""
        taken: list[Arrival] = []
        with suppress(queue.Empty):
            while len(taken) < _MOST_TAKEN:
                if isinstance(one := self._waiting.get(block=not taken, timeout=1), Exception):
                    raise one
                taken.append(one)
        return taken

    def _run(self) -> None:
        try:
            self._watch()
        except Exception as error:  # so that the command stops, and does not wait for ever
            self._waiting.put(error)

    def _watch(self) -> None:
        changing: dict[Path, tuple[Version | None, float]] = {}
        next_listing = 0.0
        while not self._has_ended.wait(_PAUSE):
            if (start := time.monotonic()) >= next_listing:
                for path in self._changed():
                    changing.setdefault(path, (None, start))
                # A large folder is slow to list, and must leave the model most of the time.
                next_listing = start + 4 * (time.monotonic() - start)
            for path, (before, since) in list(changing.items()):
                version, now = _version_of(path), time.monotonic()
                if version and version != before:
                    changing[path] = version, now
                elif not version or (now - since >= _AT_REST and self._hand_on(path, version)):
                    del changing[path]

    def _changed(self) -> list[Path]:
        paths = [path for path in self._files() if path.suffix.lower() not in _BEING_WRITTEN]
        self._read = {path: self._read[path] for path in paths if path in self._read}
        return [path for path in paths if self._read.get(path) != _version_of(path)]

    def _hand_on(self, path: Path, version: Version) -> bool:
        """False if it changed meanwhile, or its writer still holds it, as on Windows."""
        try:
            sample = path if is_large_file(path) else path.read_bytes()
        except OSError:
            return False
        arrival = Arrival(path, version, sample, time.monotonic())
        if is_whole := arrival.is_unchanged:
            self._read[path] = version
            self._waiting.put(arrival)
        return is_whole


def _version_of(path: Path) -> Version | None:
    with suppress(OSError):
        facts = path.stat()
        return facts.st_size, facts.st_mtime_ns, facts.st_ino
    return None
