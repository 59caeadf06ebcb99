"""Reads a pickled dict of plain values and NumPy arrays, and runs nothing that the file names."""

import io
import pickle
import pickletools
from typing import Any

import numpy as np

_PLAIN_TYPES = {"u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"}


class _Recipe:
    """Stands in for a NumPy constructor, and only records what it is given."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: text.encode("latin1")
        if module.split(".")[0] == "numpy" and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
        ):
            return type("Recipe", (_Recipe,), {})  # a new class, as a pickle can alter what it gets
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def read_inert_pickle(content: bytes) -> dict[str, Any]:
    # The unpickler trusts lengths and memo numbers with memory. This walk checks them first.
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(content):
            raise pickle.UnpicklingError("it claims more than it holds")
    loaded = _Unpickler(io.BytesIO(content), encoding="bytes").load()
    return {_text(key): _plain(value) for key, value in loaded.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        if not all(isinstance(entry, int | str | bytes) for entry in value):
            raise pickle.UnpicklingError("it holds a list of something other than text or numbers")
        return [_text(entry) for entry in value]
    if not isinstance(value, _Recipe):
        return None
    if value.state:
        _, shape, dtype, is_fortran, buffer = value.state
        order = "F" if is_fortran else "C"
    else:
        buffer, dtype, shape, order = value.arguments
    if (kind := _text(dtype.arguments[0])) not in _PLAIN_TYPES:
        return None
    return np.frombuffer(buffer, _text(dtype.state[1]) + kind).reshape(shape, order=order)  # type: ignore[call-overload]


def _text(value: Any) -> Any:
    return value.decode("latin1") if isinstance(value, bytes) else value
