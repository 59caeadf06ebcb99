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
from firstsight.data.decoding.opening import (
    check_limits,
    naming_the_cause,
    opened_image,
    reader_for,
)
from firstsight.data.decoding.pixels import as_image_array
from firstsight.data.decoding.profiles import in_srgb, profile_of
from firstsight.data.decoding.reading import Bands, Reading, as_picture
from firstsight.data.decoding.tiff import Tiff
from firstsight.data.samples import FilePart, Sample
from firstsight.errors import UnreadableImage
from firstsight.utils.arrays import blocks
from firstsight.utils.budget import Budget

BACKGROUND = (255, 255, 255)
# Pillow knows more, but some of those run other programs, and none is a format for photos.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "AVIF", "PPM", "JPEG2000")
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
        with opened_image(source) as (file, start):
            reader = reader_for(start)
            return reader(file).channels if reader else len(open_header(file).getbands())
    return 0


def _may_be_deep(source: Path | bytes) -> bool:
    with opened_image(source) as (file, start):
        if reader := reader_for(start):
            return reader.may_be_deep
        image = open_header(file)
        is_unusual = image.mode[0] in "IF" or image.mode in _WITH_ALPHA
        return is_unusual or deep_files.is_deep_colour(image, file)


@contextmanager
def _loaded(source: Sample, side: int | None, is_first_page: bool) -> Iterator[_Opened]:
    """Its memory is accounted for, and faults are named, until the block ends."""
    if isinstance(source, FilePart):
        yield _Opened(source.picture())
    elif isinstance(source, np.ndarray):
        values = as_image_array(source)
        has_alpha = values.shape[2] == 4 and values.dtype == np.uint8
        yield _Opened(_with_alpha(values) if has_alpha else Bands(values))
    elif isinstance(source, Image.Image):
        with naming_the_cause(b"?"):
            yield _of_pillow(source)
    else:
        with opened_image(source) as (file, start):
            if kind := reader_for(start):
                reader = kind(file, is_first_page)
                check_limits(reader.size, reader.nbytes, reader.frames)
                with _decoding.taking(2 * reader.nbytes + 4 * prod(reader.size)):
                    yield _Opened(reader.read(), reader.orientation, reader.profile)
                return
            check_limits((image := open_header(file)).size)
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
    """Whether a TIFF or an animation holds pages or frames beyond those that are read."""
    with suppress(UnreadableImage), opened_image(path) as (file, start):
        if reader_for(start) is Tiff:
            return Tiff(file, is_first_page).has_unread_pages
        return getattr(open_header(file), "is_animated", False)
    return False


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
    if isinstance(source, np.ndarray | Image.Image):
        return decode(source).size
    try:
        with opened_image(source.file if isinstance(source, FilePart) else source) as (file, start):
            reader = reader_for(start)
            return (reader(file, is_first_page=True) if reader else open_header(file)).size
    except UnreadableImage:
        return None


def open_header(file: BinaryIO) -> Image.Image:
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
