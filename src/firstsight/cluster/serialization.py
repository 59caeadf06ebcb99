"""Pickles in which large arrays are only the names of files in a folder that all workers see."""

import io
import pickle
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from time import time
from typing import Any

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.utils.files import check_writable
from firstsight.utils.scratch import scratch_folder

_SENT_WHOLE_BYTES = 1 << 22
_ABANDONED_AFTER_SECONDS = 7 * 24 * 3600


class SharedFolder:
    """An array is written once, and its file lasts as long as the array does."""

    def __init__(self, path: Path) -> None:
        self.path, self._numbers = path, count()
        self._files: dict[int, Path] = {}

    def pack(self, content: object) -> tuple[bytes, list[np.ndarray]]:
        """The pickle, and the arrays that must be kept alive until it has been used."""
        buffer, shared, folder = io.BytesIO(), [], self

        class Packer(pickle.Pickler):
            def reducer_override(self, value: Any) -> Any:
                is_plain_array = isinstance(value, np.ndarray) and not value.dtype.hasobject
                if not is_plain_array or value.nbytes <= _SENT_WHOLE_BYTES:
                    return NotImplemented
                shared.append(value)
                return mapped, (folder.file_of(value),)

        Packer(buffer, pickle.HIGHEST_PROTOCOL).dump(content)
        return buffer.getvalue(), shared

    def file_of(self, array: np.ndarray) -> Path:
        if (key := id(array)) not in self._files:
            path = self.path / f"{next(self._numbers)}.npy"
            try:
                np.save(path, array)
            except OSError as error:
                raise FirstsightError(f"Cannot write {path} for the workers: {error}.") from error
            self._files[key] = path
            weakref.finalize(array, self._forget, key)
        return self._files[key]

    def _forget(self, key: int) -> None:
        with suppress(OSError):  # Windows keeps a file that a worker still maps
            self._files.pop(key).unlink()


@contextmanager
def shared_folder() -> Iterator[SharedFolder]:
    check_writable(root := scratch_folder().absolute())
    root.mkdir(parents=True, exist_ok=True)
    for old in root.glob("firstsight-shared-*"):  # what killed runs left
        with suppress(OSError):
            if time() - old.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                rmtree(old)
    with TemporaryDirectory("", "firstsight-shared-", root, ignore_cleanup_errors=True) as name:
        Path(name).chmod(root.stat().st_mode & 0o755)  # workers may run as another user
        yield SharedFolder(Path(name))


def mapped(path: Path) -> np.ndarray:
    if not path.exists():
        raise FirstsightError(unseen(path.parent))
    return np.asarray(np.load(path, mmap_mode="r"))


def unseen(folder: Path) -> str:
    return (
        f"A worker cannot see {folder}. Set $FIRSTSIGHT_SCRATCH to a folder that has the same path "
        "on every machine."
    )
