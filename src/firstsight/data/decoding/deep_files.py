"""Scientific TIFF and 16-bit colour PNG, which Pillow misreads or cuts to their high bytes."""

from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from firstsight.data.decoding.pixels import deep_to_bytes, white_for

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_UNSIGNED, _PREMULTIPLIED, _ALPHA = 1, 1, 2


def is_deep_colour_png(start: bytes) -> bool:
    depth, colour_type = start[24:25], start[25:26]
    return start.startswith(b"\x89PNG") and depth == b"\x10" and colour_type != b"\0"


def read_deep_png(file: BinaryIO) -> Image.Image:
    from imagecodecs import png_decode

    file.seek(0)
    values = png_decode(file.read())
    return _picture(values, has_alpha=values.shape[2] in (2, 4))


def scientific_page(file: BinaryIO) -> Any:
    """The TIFF's first page, or None if it is an ordinary picture, which Pillow reads well."""
    from tifffile import TiffFile

    file.seek(0)
    page = TiffFile(file).pages.first
    is_plain = np.max(page.bitspersample) <= 8 and np.max(page.sampleformat) == _UNSIGNED
    has_channels = page.photometric == _BLACK_IS_ZERO and page.samplesperpixel > 2
    is_light = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    return page if is_light and (has_channels or not is_plain) else None


def read_page(page: Any) -> Image.Image:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, samples)
    values = planes[0] if len(planes) == 1 else planes[..., 0].transpose(1, 2, 0)
    if page.photometric == _WHITE_IS_ZERO:
        top = white_for(values.max()) if values.dtype.kind == "u" else values.max()
        values = top - (values if values.dtype.kind != "i" else values.astype(float))
    alphas = [kind for kind in page.extrasamples if kind in (_PREMULTIPLIED, _ALPHA)]
    picture = _picture(values, has_alpha=bool(alphas) and values.shape[2] in (2, 4))
    if alphas == [_PREMULTIPLIED] and picture.mode == "RGBA":
        return Image.frombytes("RGBa", picture.size, picture.tobytes()).convert("RGBA")
    return picture


def has_more_pages(file: BinaryIO) -> bool:
    """Pages or channels that are not read. Thumbnails and a pyramid's levels do not count."""
    from tifffile import TiffFile

    pages: Any = TiffFile(file).pages
    first, others = pages.first, pages[1:2]
    channels = first.samplesperpixel - sum(kind != 0 for kind in first.extrasamples)
    has_channels = first.photometric in (_BLACK_IS_ZERO, _RGB) and channels > 3
    return has_channels or first.imagedepth > 1 or any(not page.is_reduced for page in others)


def _picture(values: np.ndarray, has_alpha: bool) -> Image.Image:
    """From (height, width, channels). Two channels are red and green; past three, none is read."""
    light = deep_to_bytes(values[..., : min(3, values.shape[2] - has_alpha)])
    light = np.pad(light, [(0, 0), (0, 0), (0, 1)]) if light.shape[2] == 2 else light
    picture = Image.fromarray(light[..., 0] if light.shape[2] == 1 else light)
    if has_alpha:
        alpha = values[..., -1]
        opaque = 1 if alpha.dtype.kind == "f" and alpha.max() <= 1 else white_for(alpha.max())
        picture.putalpha(
            Image.fromarray(np.rint(alpha * np.float32(255 / opaque)).clip(0, 255).astype("B"))
        )
    return picture
