"""The one way from a file, bytes, a PIL image or an array to an upright RGB picture."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from firstsight.data import limits
from firstsight.data.dataset import ImageSource
from firstsight.data.decoding import deep_files
from firstsight.data.decoding.pixels import as_image_array, deep_to_bytes
from firstsight.errors import UnreadableImage
from firstsight.utils.arrays import blocks
from firstsight.utils.budget import Budget

BACKGROUND = (255, 255, 255)
# Pillow knows more, but some of those run other programs, and none is a format for photos.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "JPEG2000")
_TOO_LARGE = f"more than the limit of {limits.PIXELS:,} pixels"
_REDUCED_ABOVE_PIXELS = 16_000_000
_decoding, _opening = Budget(limits.DECODING_BYTES), threading.Lock()


def decode(source: ImageSource, shortest_side: int | None = None) -> Image.Image:
    """A JPEG, or any huge picture, is made smaller if that leaves `shortest_side` pixels."""
    if isinstance(source, np.ndarray):
        pixels = as_image_array(source)
        source = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if isinstance(source, Image.Image):
        with _naming_the_cause(b"?"):
            source.load()
            return _upright(_to_rgb(source, None), _orientation(source))
    with _opened(source) as file, _naming_the_cause(start := file.read(200)):
        if start.startswith(deep_files.TIFF_STARTS) and (page := deep_files.scientific_page(file)):
            _check_pixels(page.imagewidth * page.imagelength, page.nbytes)
            with _decoding.taking(2 * page.nbytes + 4 * page.imagewidth * page.imagelength):
                picture = _to_rgb(deep_files.read_page(page), shortest_side)
            return _upright(picture, page.tags.valueof(ExifTags.Base.Orientation))
        image, is_deep = _open(file), deep_files.is_deep_colour_png(start)
        _check_pixels(image.width * image.height)
        if shortest_side and image.format in ("JPEG", "MPO"):
            image.draft(None, (shortest_side, shortest_side))
        with _decoding.taking((16 if is_deep else 5) * image.width * image.height):
            image.load()
            orientation = _orientation(image)
            image = _to_rgb(deep_files.read_deep_png(file) if is_deep else image, shortest_side)
        return _upright(image, orientation)


def has_more_frames(path: Path) -> bool:
    """Whether the file holds pages, frames or channels beyond those that are read."""
    with suppress(UnreadableImage), _opened(path) as file, _naming_the_cause(b"?"):
        is_tiff = file.read(4) in deep_files.TIFF_STARTS
        file.seek(0)
        return (
            deep_files.has_more_pages(file)
            if is_tiff
            else getattr(_open(file), "is_animated", False)
        )
    return False


def read_file(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read()


@contextmanager
def _opened(source: Path | bytes) -> Iterator[BinaryIO]:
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


def _check_pixels(count: int, size_in_bytes: int = 0) -> None:
    if count > limits.PIXELS or size_in_bytes > 8 * limits.PIXELS:
        raise UnreadableImage(_TOO_LARGE)


def _orientation(image: Image.Image) -> object:
    """Only this tag is read. The others are often mistyped, and the block may be junk."""
    with suppress(Exception):  # Pillow's parser raises many kinds
        return image.getexif().get(ExifTags.Base.Orientation)
    return None


def _upright(image: Image.Image, orientation: object) -> Image.Image:
    if not isinstance(orientation, int) or orientation == 1:
        return image
    bare = image.copy()  # without the EXIF that Pillow would write again
    bare.info = {}
    bare.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(bare)


def size_of(source: ImageSource) -> tuple[int, int] | None:
    """Width and height as stored, from the header alone. None if it is no image."""
    if isinstance(source, np.ndarray | Image.Image):
        return decode(source).size
    try:
        with _opened(source) as file, _naming_the_cause(b"?"):
            return _open(file).size
    except UnreadableImage:
        return None


def _open(file: BinaryIO) -> Image.Image:
    """Pillow's own limit is below a phone's 200 megapixels, so it is lifted for the header."""
    with _opening, suppress(UnidentifiedImageError):
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(file, formats=_FORMATS)
        finally:
            Image.MAX_IMAGE_PIXELS = theirs
    file.seek(0)
    if file.read(8)[4:] == b"ftyp":
        try:
            from pillow_heif import HeifImageFile  # only now: its wheels bundle GPL code
        except ImportError as error:
            raise UnreadableImage("HEIC, which needs pillow-heif") from error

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


def _to_rgb(image: Image.Image, shortest_side: int | None) -> Image.Image:
    if not image.width or not image.height:
        raise UnreadableImage("an image with no pixels")
    if image.mode[0] in "IF":
        grey = deep_to_bytes(values := np.asarray(image))
        if (clear := image.info.get("transparency")) is not None:
            grey[values == clear] = BACKGROUND[0]
        image = Image.fromarray(grey)
    is_huge = shortest_side and image.width * image.height > _REDUCED_ABOVE_PIXELS
    factor = min(image.size) // (4 * shortest_side) if shortest_side and is_huge else 1
    if factor <= 1:
        return _on_white(image)
    # A strip at a time, so that there is never a second copy of the whole.
    small = Image.new("RGB", (-(-image.width // factor), -(-image.height // factor)))
    for rows in blocks(small.height, image.width * factor):
        strip = image.crop(
            (0, rows.start * factor, image.width, min(image.height, rows.stop * factor))
        )
        small.paste(_on_white(strip).reduce(factor), (0, rows.start))
    return small


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        flat = Image.new("RGB", image.size, BACKGROUND)
        flat.paste(layer, mask=layer)
        return flat
    return image if image.mode == "RGB" else image.convert("RGB")
