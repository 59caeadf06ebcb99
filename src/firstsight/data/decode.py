"""The one way from a file, bytes, a PIL image or an array to an upright RGB picture."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from firstsight.data import limits
from firstsight.data.dataset import ImageSource
from firstsight.data.pixels import as_image_array, deep_to_bytes
from firstsight.errors import UnreadableImage

BACKGROUND = (255, 255, 255)
# Pillow knows more, but some of those run other programs, and none is a format for photos.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "JPEG2000")
_TOO_LARGE = f"more than the limit of {limits.PIXELS:,} pixels"


def decode(source: ImageSource, shortest_side: int | None = None) -> Image.Image:
    """A JPEG is decoded at 1/2, 1/4 or 1/8 of its size if that leaves `shortest_side` pixels."""
    if isinstance(source, np.ndarray):
        pixels = as_image_array(source)
        source = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if isinstance(source, Image.Image):
        with _naming_the_cause(b"?"):
            return _to_rgb(ImageOps.exif_transpose(source))
    content = read_file(source) if isinstance(source, Path) else source
    with _naming_the_cause(content):
        image = _open(io.BytesIO(content))
        if image.width * image.height > limits.PIXELS:
            raise UnreadableImage(_TOO_LARGE)
        if shortest_side and image.format in ("JPEG", "MPO"):
            image.draft(None, (shortest_side, shortest_side))
        lost_low_bytes = image.mode == "RGB" and any(";16" in str(t[3]) for t in image.tile)  # type: ignore[attr-defined]
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        image = _to_rgb(image)
        if lost_low_bytes and np.max(image.getextrema()) < 16:  # 12 bits in 16
            return image.point(lambda value: value * 17)
        return image


def read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise UnreadableImage("not a regular file")
        if path.stat().st_size > limits.IMAGE_FILE_BYTES:
            raise UnreadableImage(f"more than the limit of {limits.IMAGE_FILE_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(str(error.strerror).lower()) from error


def size_of(source: ImageSource) -> tuple[int, int] | None:
    """Width and height as stored, from the header alone. None if it is no image."""
    if isinstance(source, np.ndarray | Image.Image):
        return decode(source).size
    try:
        with (
            _naming_the_cause(b"?"),
            io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file,
        ):
            return _open(file).size
    except UnreadableImage:
        return None


def _open(file: BinaryIO) -> Image.Image:
    """As `Image.open`, whose limit is below a phone's 200 megapixels and is set process-wide."""
    Image.init()
    start = file.read(16)
    for plugin, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
        if accepts and accepts(start) is True:
            file.seek(0)
            with suppress(SyntaxError, IndexError, TypeError, struct.error):  # not its format
                return plugin(file, "")
    if start[4:8] == b"ftyp":
        from pillow_heif import HeifImageFile

        file.seek(0)
        with suppress(SyntaxError):
            return HeifImageFile(file)
    raise UnidentifiedImageError


@contextmanager
def _naming_the_cause(content: bytes) -> Iterator[None]:
    try:
        yield
    except UnreadableImage:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage("more pixels than PIL.Image.MAX_IMAGE_PIXELS allows") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(_what_instead(content)) from error
    except MemoryError as error:
        raise UnreadableImage("too large for the memory that is free") from error
    except Exception as error:  # decoders raise many kinds on damaged input
        cause = "truncated image" if "truncated" in str(error).lower() else "damaged image"
        raise UnreadableImage(cause) from error


def _what_instead(content: bytes) -> str:
    start = content[:200].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if not content:
        return "empty file"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not an image (run: git lfs pull)"
    if start.startswith((b"<!doctype html", b"<html", b"<head")):
        return "an HTML page, not an image"
    return "not an image in a supported format"


def _to_rgb(image: Image.Image) -> Image.Image:
    if not image.width or not image.height:
        raise UnreadableImage("an image with no pixels")
    if image.mode[0] in "IF":
        values = np.asarray(image)
        grey = deep_to_bytes(values)
        if (clear := image.info.get("transparency")) is not None:
            grey[values == clear] = BACKGROUND[0]
        return Image.fromarray(grey).convert("RGB")
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        flat = Image.new("RGB", image.size, BACKGROUND)
        flat.paste(layer, mask=layer)
        return flat
    return image if image.mode == "RGB" else image.convert("RGB")
