"""IDX files, plain or gzipped, as MNIST and Fashion-MNIST come."""

import gzip
import re
import struct
from math import prod
from pathlib import Path

import numpy as np

from firstsight.data import limits
from firstsight.data.arrays.in_memory import from_arrays
from firstsight.data.dataset import Dataset, join
from firstsight.data.labels import TEST, TRAIN
from firstsight.errors import FirstsightError, damage_in
from firstsight.utils.text import some_of

_NAME = re.compile(r"(.*?)(train|t10k|test)[-_.](images|labels)[-_.]idx[13][-_.]ubyte(\.gz)?", re.I)
_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"


def read_idx_folder(folder: Path) -> Dataset | None:
    files, sets = {}, set()
    for path in sorted(folder.iterdir(), reverse=True):  # so a plain file replaces its .gz twin
        if (match := _NAME.fullmatch(path.name)) and path.is_file() and path.name[0] != ".":
            files[TRAIN if match[2].lower() == TRAIN else TEST, match[3].lower()] = path
            sets.add(match[1])
    if len(sets) > 1:
        raise FirstsightError(
            f"{folder} holds the IDX files of several sets: {some_of(sorted(sets))}. "
            "Put one set's files in a folder of their own."
        )
    parts = []
    for split in (TRAIN, TEST):
        images = files.get((split, "images"))
        labels = files.get((split, "labels"))
        if images and labels:
            pixels = read_idx(images)
            if images.name.lower().startswith("emnist") and pixels.ndim == 3:
                pixels = pixels.swapaxes(1, 2)  # EMNIST stores each image column by column
            parts.append(from_arrays(pixels, read_idx(labels), split))
        elif images or labels:
            raise FirstsightError(
                f"{images or labels} has no {'labels' if images else 'images'} file beside it."
            )
    return join(parts) if parts else None


def read_idx(path: Path) -> np.ndarray:
    with damage_in(path, "an IDX file"), path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP_MAGIC else raw
        zero, kind, rank = struct.unpack(">HBB", file.read(4))
        if zero or kind not in _TYPES or not 1 <= rank <= 4:
            raise FirstsightError(f"{path} is not an IDX file: its first four bytes are wrong.")
        shape = struct.unpack(f">{rank}I", file.read(4 * rank))
        size = prod(shape) * np.dtype(_TYPES[kind]).itemsize
        stored = path.stat().st_size
        if file is not raw:
            limits.check_expansion(path, stored, size)
        content = b"" if file is raw and size > stored else file.read(size + 1)
        if len(content) != size:
            raise FirstsightError(
                f"{path} is truncated or damaged: its size does not fit its shape {shape}."
            )
        return np.frombuffer(content, _TYPES[kind]).reshape(shape)
