"""Replacing several files of a folder all at once, by one process at a time.

The new files are written in a hidden folder, and one rename of that commits them. Then the old
files go, and the new ones move in. If that is cut short, whoever next reads the folder finishes it.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from firstsight.errors import FirstsightError
from firstsight.utils.files import FileContents, rename_patiently, write_together

_LOCK, _DRAFT, _NEXT = ".firstsight.lock", ".firstsight.draft", ".firstsight.next"


@contextmanager
def holding(folder: Path, seconds: float = 0) -> Iterator[None]:
    """No other process may write there meanwhile. A folder made for this, and left empty, goes."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.resolve() / _LOCK, is_singleton=True)
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        raise FirstsightError(
            f"Another run is being written in {folder}. Wait for it, or use -o for another place."
        ) from None
    try:
        if (folder / _NEXT).exists():
            _move_in(folder)
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):
                (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


def replace_files(folder: Path, contents: FileContents) -> None:
    """The caller is `holding` the folder."""
    shutil.rmtree(draft := folder / _DRAFT, ignore_errors=True)
    try:
        write_together(draft, contents)
        rename_patiently(draft, folder / _NEXT)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _move_in(folder)


def finish_replacing(folder: Path) -> None:
    if os.path.lexists(folder / _NEXT):
        with holding(folder, seconds=30):
            pass


def _move_in(folder: Path) -> None:
    """Old and new files are never there together."""
    new_files = sorted((folder / _NEXT).iterdir())
    try:
        for path in new_files:
            if (old := folder / path.name).exists():
                rename_patiently(old, aside := folder / f"{_DRAFT}.old")
                aside.unlink()
        for path in new_files:
            rename_patiently(path, folder / path.name)
        (folder / _NEXT).rmdir()
    except OSError as error:
        raise FirstsightError(
            f"Cannot replace {folder / path.name}: {error.strerror or error}. The new run is kept, "
            "and moves in when firstsight next opens the folder."
        ) from error
