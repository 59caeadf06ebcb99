"""Arrays that may be larger than memory. Large ones are mapped from files that have no name.

The system keeps as much of such a file in memory as fits, and frees it when the process ends,
however it ends.
"""

import mmap
import os
import tempfile
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from firstsight.errors import FirstsightError
from firstsight.utils.arrays import blocks
from firstsight.utils.files import cache_folder

IN_MEMORY_BYTES = 256 << 20


def scratch_folder() -> Path:
    """Not the system's temporary folder, which is often itself in memory."""
    return Path(os.environ.get("FIRSTSIGHT_SCRATCH") or cache_folder() / "scratch").expanduser()


def is_large(size_in_bytes: int) -> bool:
    return size_in_bytes > IN_MEMORY_BYTES


def is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros."""
    if not is_large(size := prod(shape) * np.dtype(dtype).itemsize):
        return np.zeros(shape, dtype)
    try:
        scratch_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=scratch_folder()) as file:
            if hasattr(os, "posix_fallocate"):  # or a full disk would crash some later write
                os.posix_fallocate(file.fileno(), 0, size)
            return np.asarray(np.memmap(file, dtype, "r+", shape=shape))
    except OSError as error:
        if not is_large(size // 8):  # a full or read-only disk need not stop a modest job
            return np.zeros(shape, dtype)
        raise FirstsightError(
            f"Cannot keep {size / 1e6:,.0f} MB of working data in {scratch_folder()}: "
            f"{error.strerror}. $FIRSTSIGHT_SCRATCH names another folder."
        ) from error


def filled(
    shape: tuple[int, ...], dtype: DTypeLike, compute: Callable[[slice], object], width: int = 0
) -> np.ndarray:
    """`compute` gives each block of rows. `width` is that of its input, if that is wider."""
    result = allocate(shape, dtype)
    for block in blocks(shape[0], max(width, prod(shape[1:])), 1 << 21):
        result[block] = compute(block)
    return result


def taken(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """array[rows]. A run of neighbouring rows needs no copy."""
    if len(rows) and (np.diff(rows) == 1).all():
        return array if len(rows) == len(array) else array[rows[0] : rows[-1] + 1]
    return filled((len(rows), *array.shape[1:]), array.dtype, lambda block: array[rows[block]])


def converted(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Of that type, contiguous and aligned."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return filled(array.shape, dtype, array.__getitem__)


def stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    shape = sum(map(len, parts)), *parts[0].shape[1:]
    return np.concatenate(parts, out=allocate(shape, np.result_type(*parts)))
