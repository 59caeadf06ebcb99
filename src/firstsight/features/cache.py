"""Bytes computed from an image, kept in SQLite under the image's hash.

The cache can only save time. If it is damaged it starts afresh, and if it cannot be written the
work goes on without it and a finding says why. diskcache was measured in its place, and is five
times slower to write and to read.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self
from zlib import crc32

from firstsight.errors import FirstsightError
from firstsight.findings import warn
from firstsight.utils.files import cache_folder

_DEFAULT_GIGABYTES = 8
_SECONDS_BETWEEN_COMMITS = 1.0
_SECONDS_TO_WAIT = 3  # for a lock, after which the work goes on without the cache
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, used INT, crc INT, value BLOB);
    CREATE INDEX IF NOT EXISTS by_use ON entries (used);
"""


class Cache:
    """Threads may share one, and processes the file."""

    def __init__(self, enabled: bool = True) -> None:
        self.path = cache_folder() / "features-1.sqlite"
        self.trouble: str | None = None
        self._limit = _limit_in_bytes()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._new: list[tuple[str, int, int, bytes]] = []
        self._used: list[tuple[int, str]] = []
        self._hour = int(time.time() // 3600)
        self._committed = time.monotonic()
        self._rebuilt = False
        if enabled:
            with self._surviving():
                self._connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._commit()
            self._close()
        if self.trouble:
            warn("cache", self.trouble)

    def get(self, key: str) -> bytes | None:
        with self._lock, self._surviving():
            query = "SELECT used, crc, value FROM entries WHERE key = ?"
            if self._connection and (row := self._connection.execute(query, [key]).fetchone()):
                used, crc, value = row
                if isinstance(value, bytes) and _checksum(key, value) == crc:
                    if used != self._hour:
                        self._used.append((self._hour, key))
                    return value
        return None

    def __contains__(self, key: str) -> bool:
        with self._lock, self._surviving():
            query = "SELECT 1 FROM entries WHERE key = ?"
            return bool(self._connection and self._connection.execute(query, [key]).fetchone())
        return False

    def put(self, key: str, value: bytes) -> None:
        with self._lock:
            self._new.append((key, self._hour, _checksum(key, value), value))
            if time.monotonic() - self._committed >= _SECONDS_BETWEEN_COMMITS:
                self._commit()

    def _connect(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(
            self.path, timeout=_SECONDS_TO_WAIT, check_same_thread=False
        )
        self._connection.executescript(_SCHEMA)

    def _commit(self) -> None:
        new, used, self._new, self._used = self._new, self._used, [], []
        if (database := self._connection) and (new or used) and not self.trouble:
            with self._surviving(), database:
                database.executemany("UPDATE entries SET used = ? WHERE key = ?", used)
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", new)
                oldest = "SELECT rowid FROM entries ORDER BY used LIMIT 16"
                while _bytes_in_use(database) > self._limit:
                    if not database.execute(
                        f"DELETE FROM entries WHERE rowid IN ({oldest})"
                    ).rowcount:
                        break
        self._committed = time.monotonic()

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
            if damaged and not self._rebuilt:
                self._rebuilt = True
                self._close()
                with self._surviving():
                    with suppress(FileNotFoundError):
                        self.path.unlink()
                    self._connect()
            else:
                self.trouble = f"Features are not being kept for later runs ({self.path}: {error})."
                if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                    self._close()


def _checksum(key: str, value: bytes) -> int:
    return crc32(value, crc32(key.encode()))


def _bytes_in_use(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def _limit_in_bytes() -> float:
    try:
        return 1e9 * float(os.environ.get("FIRSTSIGHT_CACHE_GB") or _DEFAULT_GIGABYTES)
    except ValueError as error:
        raise FirstsightError(f"FIRSTSIGHT_CACHE_GB must be a number: {error}.") from error
