"""One half of SigLIP's weights, cut from the publisher's file without reading the rest.

A safetensors file is a header's length in 8 bytes, that header in JSON, and the tensors' bytes.
Each half's tensors lie together, so a half is a new header and one range of the old file. The
header is written in one fixed way, because the table of backbones pins the hash of the result.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from firstsight.utils.files import replacing

MEGABYTE = 1_000_000
_LARGEST_HEADER = 100 * MEGABYTE  # the format's own limit

RangeReader = Callable[[int, int], Iterable[bytes]]  # a file's bytes from start to stop


class Cut(NamedTuple):
    """A file to make: `header`, and then the source's bytes from `start` to `stop`."""

    header: bytes
    start: int
    stop: int


def find_half(read: RangeReader, half: str) -> Cut:
    length = int.from_bytes(b"".join(read(0, 8)), "little")
    if length > _LARGEST_HEADER:
        raise ValueError("it is not a safetensors file")
    listed = json.loads(b"".join(read(8, 8 + length)))
    tensors = {name: one for name, one in listed.items() if name.startswith(f"{half}_model.")}
    first = min(tensor["data_offsets"][0] for tensor in tensors.values())
    last = max(tensor["data_offsets"][1] for tensor in tensors.values())
    for tensor in tensors.values():
        tensor["data_offsets"] = [offset - first for offset in tensor["data_offsets"]]
    header = json.dumps(tensors, sort_keys=True, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)  # so that the tensors are aligned
    return Cut(len(header).to_bytes(8, "little") + header, 8 + length + first, 8 + length + last)


def copy_half(source: Path, half: str, target: Path) -> None:
    """`source` may be the whole file, or that half already."""
    read = partial(_read_range, source)
    cut = find_half(read, half)
    with replacing(target) as draft, draft.open("wb") as file:
        file.write(cut.header)
        file.writelines(read(cut.start, cut.stop))


def _read_range(path: Path, start: int, stop: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        for place in range(start, stop, MEGABYTE):
            yield file.read(min(MEGABYTE, stop - place))
