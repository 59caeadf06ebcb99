"""Colour PNG, JPEG 2000 and PPM of more than 8 bits, which Pillow cuts to their high bytes."""

import re
import struct
from typing import BinaryIO

import numpy as np
from PIL import Image

from firstsight.data.decoding.reading import Bands

_PPM = re.compile(rb"P6(?:(?:\s|#[^\n]*\n)+(\d+)){3}\s")
_LONGEST_TEXT = 900  # packed. It can grow a thousand times, and Pillow's limit is a megabyte.


def is_deep_colour(image: Image.Image, file: BinaryIO) -> bool:
    file.seek(0)
    start = file.read(1 << 16)
    if image.format == "PNG":
        return start[24] == 16 and start[25] != 0
    if image.format == "JPEG2000" and (at := start.find(b"\xff\x4f\xff\x51")) >= 0:
        return len(image.mode) > 1 and image.mode[0] != "I" and start[at + 42] & 127 >= 8
    return image.format == "PPM" and bool(header := _PPM.match(start)) and int(header[1]) > 255  # type: ignore[index]


def read_deep_colour(image: Image.Image, file: BinaryIO) -> Bands:
    from imagecodecs import jpeg2k_decode, png_decode

    file.seek(0)
    if header := _PPM.match(content := file.read()):
        count = 3 * image.width * image.height
        values = np.frombuffer(content, ">u2", count, header.end()).reshape(image.height, -1, 3)
    else:
        values = (png_decode if image.format == "PNG" else jpeg2k_decode)(content)
    if values.shape[2] in (2, 4):
        return Bands(values[..., :-1], values[..., -1])
    return Bands(values)


def without_long_text(file: BinaryIO) -> bytes | None:
    """A PNG without the large notes, such as XMP, that Pillow refuses. None if it has none."""

    def read(start: int, length: int) -> bytes:
        file.seek(start)
        return file.read(length)

    kept, place = [(0, 8)], 8
    while len(head := read(place, 8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        if kind not in (b"iTXt", b"zTXt", b"tEXt") or length <= _LONGEST_TEXT:
            kept.append((place, length + 12))
        place += length + 12
    if sum(length for _, length in kept) == place:
        return None
    return b"".join(read(*chunk) for chunk in kept)
