"""The one way from a file, bytes, a PIL image or an array to an upright RGB picture."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from firstsight.data import limits
from firstsight.data.decoding import deep_files
from firstsight.data.decoding.pixels import as_image_array
from firstsight.data.decoding.profiles import in_srgb, profile_of
from firstsight.data.decoding.reading import Bands, Reading, as_picture
from firstsight.data.decoding.tiff import TIFF_STARTS, Tiff
from firstsight.data.samples import FilePart, Sample
from firstsight.errors import FirstsightError, UnreadableImage
from firstsight.utils.arrays import blocks
from firstsight.utils.budget import Budget

BACKGROUND = (255, 255, 255)
# Pillow knows more, but some of those run other programs, and none is a format for photos.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "AVIF", "PPM", "JPEG2000")
_TOO_LARGE = f"more than the limit of {limits.PIXELS:,} pixels"
_USUAL = Reading()
_WITH_ALPHA = ("RGBA", "LA")
_REDUCED_ABOVE_PIXELS = 16_000_000
_decoding, _opening = Budget(limits.DECODING_BYTES), threading.Lock()


class _Opened(NamedTuple):
    content: Image.Image | Bands
    orientation: object = None
    profile: object = None


def decode(
    source: Sample, shortest_side: int | None = None, reading: Reading | None = _USUAL
) -> Image.Image:
    """A JPEG, or any huge picture, is made smaller if that leaves `shortest_side` pixels."""
    with _loaded(source, shortest_side, is_first_page=not reading) as (image, orientation, profile):
        if isinstance(image, Image.Image) and reading:
            image = _as_read(image, shortest_side, reading)
        image = as_picture(image, reading) if isinstance(image, Bands) else image
        if reading and image.mode == "CMYK":
            image, profile = in_srgb(image, profile), None
        image = in_srgb(_to_rgb(image, shortest_side), reading and profile)
    return _upright(image, orientation)


def _as_read(image: Image.Image, side: int | None, reading: Reading) -> Image.Image | Bands:
    if image.mode in _WITH_ALPHA and reading.is_alpha_a_band:
        return _with_alpha(np.asarray(image))
    if image.mode in _WITH_ALPHA and reading.by_image:
        sample = image.resize((64, 64), Image.Resampling.NEAREST)
        return image if _with_alpha(np.asarray(sample)).has_mask else image.convert("RGB")
    return Bands(np.asarray(_to_rgb(image, side))) if reading.channels else image


def _with_alpha(values: np.ndarray) -> Bands:
    return Bands(values[..., :-1], values[..., -1])


def bands_in(source: Sample) -> Bands | None:
    """None for an ordinary picture with no alpha, and for a file that cannot be read."""
    with suppress(UnreadableImage):
        if isinstance(source, Path | bytes) and not _may_be_deep(source):
            return None
        with _loaded(source, None, is_first_page=False) as (image, _, _):
            if isinstance(image, Bands):
                return None if image.is_plain and image.alpha is None else image
            return _with_alpha(np.asarray(image)) if image.mode in _WITH_ALPHA else None
    return None


def channel_count(source: Sample) -> int:
    """With any alpha, from the header alone. It is 0 for a file that cannot be read."""
    with suppress(UnreadableImage):
        if isinstance(source, np.ndarray):
            return as_image_array(source).shape[2]
        if not isinstance(source, Path | bytes):
            return len(source.getbands()) if isinstance(source, Image.Image) else 3
        with _opened(source) as file, _naming_the_cause(b"?"):
            if file.read(4) in TIFF_STARTS:
                return Tiff(file, is_first_page=False).channels
            return len(_open(file).getbands())
    return 0


def _may_be_deep(source: Path | bytes) -> bool:
    with _opened(source) as file, _naming_the_cause(start := file.read(200)):
        if start.startswith(TIFF_STARTS):
            return True
        image = _open(file)
        is_unusual = image.mode[0] in "IF" or image.mode in _WITH_ALPHA
        return is_unusual or deep_files.is_deep_colour(image, file)


@contextmanager
def _loaded(source: Sample, side: int | None, is_first_page: bool) -> Iterator[_Opened]:
    """Its memory is accounted for, and faults are named, until the block ends."""
    if isinstance(source, FilePart):
        source = source.picture()
    if isinstance(source, np.ndarray):
        values = as_image_array(source)
        has_alpha = values.shape[2] == 4 and values.dtype == np.uint8
        yield _Opened(_with_alpha(values) if has_alpha else Bands(values))
    elif isinstance(source, Image.Image):
        with _naming_the_cause(b"?"):
            yield _of_pillow(source)
    else:
        with _opened(source) as file, _naming_the_cause(start := file.read(4096)):
            if start.startswith(TIFF_STARTS):
                _check_size((tiff := Tiff(file, is_first_page)).size, tiff.nbytes)
                with _decoding.taking(2 * tiff.nbytes + 4 * prod(tiff.size)):
                    yield _Opened(tiff.read(), tiff.orientation, tiff.profile)
                return
            _check_size((image := _open(file)).size)
            if side and image.format in ("JPEG", "MPO"):
                image.draft(None, (side, side))
            is_deep = deep_files.is_deep_colour(image, file)
            with _decoding.taking((16 if is_deep else 5) * prod(image.size)):
                opened = _of_pillow(image, start)
                yield (
                    opened._replace(content=deep_files.read_deep_colour(image, file))
                    if is_deep
                    else opened
                )


def _of_pillow(image: Image.Image, start: bytes = b"") -> _Opened:
    image.load()
    if not image.width or not image.height:
        raise UnreadableImage("an image with no pixels")
    content: Image.Image | Bands = image
    if image.mode[0] in "IF":
        values, clear = np.asarray(image), image.info.get("transparency")
        content = Bands(values[..., None], None if clear is None else values != clear)
    return _Opened(content, _orientation(image), profile_of(image, start))


def has_more_frames(path: Path, is_first_page: bool = True) -> bool:
    """Whether the file holds pages or frames beyond those that are read."""
    with suppress(UnreadableImage), _opened(path) as file, _naming_the_cause(b"?"):
        if file.read(4) in TIFF_STARTS:
            return Tiff(file, is_first_page).has_unread_pages
        return getattr(_open(file), "is_animated", False)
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


def _check_size(size: tuple[int, int], size_in_bytes: int = 0) -> None:
    if prod(size) > limits.PIXELS or size_in_bytes > 8 * limits.PIXELS:
        raise UnreadableImage(_TOO_LARGE)
    if max(size) > limits.SIDE:
        raise UnreadableImage(f"a side longer than the limit of {limits.SIDE:,} pixels")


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


def size_of(source: Sample) -> tuple[int, int] | None:
    """Width and height as stored, from the header alone. None if it is no image."""
    if isinstance(source, np.ndarray | Image.Image | FilePart):
        return decode(source).size
    try:
        with _opened(source) as file, _naming_the_cause(b"?"):
            return Tiff(file, True).size if file.read(4) in TIFF_STARTS else _open(file).size
    except UnreadableImage:
        return None


def _open(file: BinaryIO) -> Image.Image:
    """Pillow's own limit is below a phone's 200 megapixels, so it is lifted for the header."""
    file.seek(0)
    if file.read(4) == b"\x89PNG" and (shorter := deep_files.without_long_text(file)):
        file = io.BytesIO(shorter)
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
    except FirstsightError:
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
