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

from firstsight.data import limits
from firstsight.errors import FirstsightError, damage_in
from firstsight.utils.scratch import converted, filled, is_large

FORMAT_VERSION = 2
EXPECTED = "a firstsight model"
_TYPES = {
    "U8": "u1",
    "I8": "i1",
    "I32": "<i4",
    "I64": "<i8",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
}


def pack(header: dict[str, Any], arrays: dict[str, np.ndarray], path: Path) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **header})
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    arrays["checksum"] = _checksum(text, arrays)
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(arrays, path, {"firstsight": text})
    except SafetensorError as error:
        raise OSError(str(error)) from error
    path.chmod(mode)  # safetensors leaves its files private


def unpack(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with damage_in(path, EXPECTED):
        with path.open("rb") as raw:
            header_bytes, opening = int.from_bytes(raw.read(8), "little"), raw.read(1)
        if opening != b"{":
            raise FirstsightError(f"{path} is empty, truncated or not {EXPECTED}.")
        if header_bytes > limits.MODEL_HEADER_BYTES:
            raise FirstsightError(
                f"{path} has a header past the limit of {limits.MODEL_HEADER_BYTES:,} bytes."
            )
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
    return header, arrays


def _arrays(file: Any, path: Path, header_bytes: int) -> dict[str, np.ndarray]:
    """Large ones are mapped. safetensors has checked that they fill the file, in this order."""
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
