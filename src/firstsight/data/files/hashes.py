"""An image is known by its content, whatever its name."""

from contextlib import suppress
from functools import lru_cache
from hashlib import file_digest, sha256
from pathlib import Path

import numpy as np
from PIL import Image

from firstsight.data import limits
from firstsight.data.decoding.decode import decode
from firstsight.data.decoding.opening import read_file
from firstsight.data.samples import FilePart, Sample

_LARGE_FILE_BYTES = 32 << 20


def hash_of_file(path: Path) -> str:
    """The first 128 bits of its SHA-256, or nothing if it cannot be read."""
    try:
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ""


def content_hash(source: Sample) -> str:
    """The first 128 bits of SHA-256: of a file's bytes, or of an array's shape and values."""
    if isinstance(source, FilePart):
        return content_hash(f"{_hash_of_whole(source.file)} {source.place}".encode())
    if isinstance(source, Path) and is_large_file(source) and (digest := hash_of_file(source)):
        return digest
    content = read_file(source) if isinstance(source, Path) else source
    if not isinstance(content, bytes):
        array = np.asarray(decode(content) if isinstance(content, Image.Image) else content)
        content = f"{array.shape}{array.dtype.str}".encode() + array.tobytes()
    return sha256(content).hexdigest()[:32]


def _hash_of_whole(file: Path | bytes) -> str:
    """A clip is not read again for each of its frames."""
    if isinstance(file, Path):
        with suppress(OSError):
            facts = file.stat()
            state = facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
            return _remembered_hash(file.absolute(), state)
    return content_hash(file)


@lru_cache(maxsize=256)
def _remembered_hash(path: Path, state: tuple[int, ...]) -> str:
    return content_hash(path)


def is_large_file(path: Path) -> bool:
    """Too large for every thread to hold one."""
    with suppress(OSError):
        return _LARGE_FILE_BYTES < path.stat().st_size <= limits.IMAGE_FILE_BYTES
    return False
