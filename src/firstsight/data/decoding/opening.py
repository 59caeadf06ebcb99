"""Opening a file within the limits, finding its reader, and naming what is wrong with it."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import BinaryIO

from PIL import Image, UnidentifiedImageError

from firstsight.data import limits
from firstsight.data.decoding.dicom import Dicom
from firstsight.data.decoding.reader import Reader
from firstsight.data.decoding.tiff import Tiff
from firstsight.data.decoding.video import Video
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.utils.arrays import fixed_sample

_READERS: tuple[type[Reader], ...] = Dicom, Tiff, Video  # a DICOM file may begin as a TIFF does
_START_BYTES = 4096


def reader_for(start: bytes) -> type[Reader] | None:
    """None for the formats that Pillow reads."""
    return next((reader for reader in _READERS if reader.signature.match(start)), None)


@contextmanager
def opened_image(source: Path | bytes) -> Iterator[tuple[BinaryIO, bytes]]:
    """The file and its first bytes. Until the block ends, any fault is an `UnreadableImage`."""
    with opened(source) as file, naming_the_cause(start := file.read(_START_BYTES)):
        file.seek(0)
        yield file, start


def missing_extra(source: Path | bytes) -> str | None:
    """What must be installed to read the file, if anything."""
    with suppress(UnreadableImage), opened_image(source) as (_, start):
        try:
            if reader := reader_for(start):
                reader.require_library()
        except UnreadableImage as error:
            return str(error)
    return None


def check_extras(items: Sequence[object]) -> None:
    """One message, in place of one for each file, where most need a library that is missing."""
    sample = [items[row] for row in fixed_sample(len(items), 9)]
    messages = [m for one in sample if isinstance(one, Path | bytes) and (m := missing_extra(one))]
    if len(messages) > len(sample) / 2:
        raise FirstsightError(messages[0])


def read_file(path: Path) -> bytes:
    with opened(path) as file:
        return file.read()


def check_limits(size: tuple[int, int], size_in_bytes: int = 0, frames: int = 1) -> None:
    if prod(size) > limits.PIXELS or size_in_bytes > 8 * limits.PIXELS:
        raise UnreadableImage(f"more than the limit of {limits.PIXELS:,} pixels")
    if max(size) > limits.SIDE:
        raise UnreadableImage(f"a side longer than the limit of {limits.SIDE:,} pixels")
    if frames > limits.FRAMES:
        raise UnreadableImage(f"more than the limit of {limits.FRAMES:,} frames")


@contextmanager
def opened(source: Path | bytes) -> Iterator[BinaryIO]:
    if isinstance(source, bytes):
        yield io.BytesIO(source)
        return
    try:
        if source.exists() and not source.is_file():
            raise UnreadableImage("not a regular file")
        if source.stat().st_size > limits.IMAGE_FILE_BYTES:
            raise UnreadableImage(f"more than the limit of {limits.IMAGE_FILE_BYTES:,} bytes")
        with source.open("rb") as file:
            yield file
    except OSError as error:
        raise UnreadableImage(str(error.strerror).lower()) from error


@contextmanager
def naming_the_cause(content: bytes) -> Iterator[None]:
    try:
        yield
    except FirstsightError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage("more pixels than PIL.Image.MAX_IMAGE_PIXELS allows") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(_what_instead(content)) from error
    except MemoryError as error:
        raise UnreadableImage("too large for the memory that is free") from error
    except Exception as error:  # decoders raise many kinds on damaged input
        fault = "truncated" if "truncated" in str(error).lower() else "damaged"
        thing = "clip" if reader_for(content) is Video else "image"
        raise UnreadableImage(f"{fault} {thing}") from error


def _what_instead(content: bytes) -> str:
    start = content[:200].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if not content:
        return "empty file"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not an image (run: git lfs pull)"
    if start.startswith((b"<!doctype html", b"<html", b"<head")):
        return "an HTML page, not an image"
    return "not an image in a supported format"
