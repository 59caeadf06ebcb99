"""The model file's outer layer: safetensors, with a versioned JSON header and a checksum."""

import json
import os
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from firstsight.errors import FirstsightError, damage_in
from firstsight.utils.scratch import converted, filled, is_large

FORMAT_VERSION = 4
HEADER_BYTES = 64 << 20
EXPECTED = "a firstsight model"
FLOATS = ("float32", "float64")
_TYPES = {
    "U8": "u1",
    "I8": "i1",
    "I32": "<i4",
    "I64": "<i8",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
}


class Contents(dict[str, Any]):
    """The header's values and the arrays, by name."""

    def array(self, name: str, types: tuple[str, ...], *shape: int | None) -> np.ndarray:
        """Only if its type, shape and values are sound. None is any length."""
        array = self[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        require(fits and array.dtype.name in types, f"{name} has the wrong shape or type")
        require(-1e30 < float(array.min()) <= float(array.max()) < 1e30, f"{name} is not finite")
        return array

    def under(self, prefix: str) -> "Contents":
        """Those whose names begin so, without the prefix."""
        return Contents(
            {n.removeprefix(prefix): part for n, part in self.items() if n.startswith(prefix)}
        )

    def optional(self, name: str, types: tuple[str, ...], *shape: int | None) -> np.ndarray | None:
        return None if self.get(name) is None else self.array(name, types, *shape)


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise FirstsightError(complaint)


def pack(contents: dict[str, Any], path: Path) -> None:
    arrays = {n: np.ascontiguousarray(a) for n, a in contents.items() if isinstance(a, np.ndarray)}
    header = {name: value for name, value in contents.items() if name not in arrays}
    text = json.dumps({"format_version": FORMAT_VERSION, **header})
    arrays["checksum"] = _checksum(text, arrays)
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(arrays, path, {"firstsight": text})
    except SafetensorError as error:
        raise OSError(str(error)) from error
    path.chmod(mode)  # safetensors leaves its files private


def unpack(path: Path) -> Contents:
    with damage_in(path, EXPECTED):
        with path.open("rb") as raw:
            header_bytes = int.from_bytes(raw.read(8), "little")
            opening = raw.read(1)
        if opening != b"{":
            raise FirstsightError(f"{path} is empty, truncated or not {EXPECTED}.")
        if header_bytes > HEADER_BYTES:
            raise FirstsightError(f"{path} has a header past the limit of {HEADER_BYTES:,} bytes.")
    with damage_in(path, f"{EXPECTED} (it may be truncated)"), safe_open(path, "numpy") as file:
        if (text := (file.metadata() or {}).get("firstsight")) is None:
            raise FirstsightError(f"{path} is a safetensors file, but not {EXPECTED}.")
        header = json.loads(text)
        if (version := header["format_version"]) > FORMAT_VERSION:
            raise FirstsightError(
                f"{path} has format version {version}, which is newer than this firstsight reads "
                f"({FORMAT_VERSION}). Upgrade firstsight."
            )
        arrays = _arrays(file, path, header_bytes)
        if not np.array_equal(arrays.pop("checksum"), _checksum(text, arrays)):
            raise FirstsightError(
                f"{path} was altered or damaged after it was saved: its checksum is wrong."
            )
    return Contents(header | arrays)


def _arrays(file: Any, path: Path, header_bytes: int) -> dict[str, np.ndarray]:
    """safetensors only copies to NumPy, and a large k-NN model may not fit in memory, so its rows
    are mapped. safetensors has checked that the arrays fill the file, in this order.
    """
    arrays, start = {}, 8 + header_bytes
    for name in file.offset_keys():
        stored = file.get_slice(name)
        dtype, shape = _TYPES[stored.get_dtype()], tuple(stored.get_shape())
        size = prod(shape) * np.dtype(dtype).itemsize
        array = (
            np.memmap(path, dtype, "r", start, shape) if is_large(size) else file.get_tensor(name)
        )
        if is_large(size) and os.name == "nt":  # or its file could not be replaced meanwhile
            array = filled(shape, dtype, array.__getitem__)
        arrays[name], start = converted(np.asarray(array), dtype), start + size
    return arrays


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)
