"""Every kind of TIFF, read by tifffile."""

import re
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from firstsight.data import limits
from firstsight.data.decoding.pixels import white_for
from firstsight.data.decoding.reader import Reader
from firstsight.data.decoding.reading import Bands

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 1, 2, 3, 5, 6, 8
_PREMULTIPLIED, _ALPHA = 1, 2
_JPEG = (6, 7)  # compressions that turn YCbCr to RGB themselves
_MOST_CHANNELS = 32  # more pages than this, of no stated meaning, are slices


class Tiff(Reader):
    """Grey pages are channels, unless the file says that they are slices or moments.

    Colour pages are slices if they were saved as one array, and otherwise separate pictures.
    """

    title = "TIFF"
    signature = re.compile(rb"II[*+]\0|MM\0[*+]")

    def __init__(self, file: BinaryIO, is_first_page: bool = False) -> None:
        from tifffile import TiffFile

        file.seek(0)
        self._file: Any = TiffFile(file)
        first: Any = self._file.pages.first
        page = self._full_image(first)
        self.size = page.imagewidth, page.imagelength
        turn = ExifTags.Base.Orientation
        self.orientation = page.tags.valueof(turn) or first.tags.valueof(turn)
        self.profile = page.tags.valueof(ExifTags.Base.InterColorProfile)
        self._page = self._part = page
        self._is_grey = page.photometric <= _BLACK_IS_ZERO and np.max(page.bitspersample) > 1
        if page is first and not is_first_page and self._are_pages_one_image():
            self._part = self._file.series[0]
        self.nbytes = self._part.nbytes

    def _full_image(self, first: Any) -> Any:
        """The first page may be a thumbnail, with the image under it in a SubIFD, or after it."""
        others = list(first.pages or ()) + (self._file.pages[1:4] if first.is_reduced else [])
        pages = [first, *(page.aspage() for page in others)]
        pictures = [page for page in pages if page.photometric <= _LAB] or pages
        return max(pictures, key=lambda page: page.imagewidth * page.imagelength)

    def _are_pages_one_image(self) -> bool:
        if not self._is_grey and self._page.photometric not in (_RGB, _YCBCR):
            return False
        series = self._file.series[0]
        is_stack = any(name in "ZQ" for name in series.axes)
        return (self._is_grey or is_stack) and series.nbytes <= 8 * limits.PIXELS

    @property
    def channels(self) -> int:
        """With any alpha."""
        if self._part.axes == "YX" and self._part is not self._page:
            return len(self._twins())
        sides = zip(self._part.axes, self._part.shape, strict=True)
        return prod(length for name, length in sides if self._is_of_channels(name, length))

    def _is_of_channels(self, axis: str, length: int) -> bool:
        return axis in "CS" or (self._is_grey and axis in "IQE" and length <= _MOST_CHANNELS)

    def _twins(self) -> list[Any]:
        """Pages of one shape that were written one by one."""
        return [one for one in self._file.series[:_MOST_CHANNELS] if one.shape == self._part.shape]

    @property
    def has_unread_pages(self) -> bool:
        """Thumbnails and a pyramid's levels do not count."""
        others = self._file.pages[1:2] if self._part is self._page else []
        return "T" in self._part.axes or any(
            not page.is_reduced and page.offset != self._page.offset for page in others
        )

    def read(self) -> Image.Image | Bands:
        bands, page, kind = self._bands(), self._page, self._page.photometric
        values, bits = bands.values, int(np.max(page.bitspersample))
        if kind == _PALETTE:
            colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            return Image.fromarray(colours.astype(np.uint8)[values[..., 0].astype(int)])
        if bits < 8:
            values = values * np.uint8(255 // (2**bits - 1))
        if kind in (_CMYK, _LAB) or (kind == _YCBCR and page.compression not in _JPEG):
            mode = {_CMYK: "CMYK", _LAB: "LAB", _YCBCR: "YCbCr"}[kind]
            values = values[..., : 4 if kind == _CMYK else 3] >> max(0, bits - 8)
            return Image.frombytes(mode, self.size, values.astype(np.uint8).tobytes())
        extras, alpha = list(page.extrasamples), None
        if extras[-1:] in ([_PREMULTIPLIED], [_ALPHA]) and _is_opacity(values):
            values, alpha = values[..., :-1], values[..., -1]
            bands = replace(bands, is_premultiplied=extras[-1] == _PREMULTIPLIED)
        if kind == _WHITE_IS_ZERO:
            top = np.iinfo(values.dtype).max if bits <= 8 else 2**bits - 1
            top = top if values.dtype.kind == "u" else 0
            values = top - (values if values.dtype.kind != "i" else values.astype(float))
        return replace(bands, values=values, alpha=alpha)

    def _bands(self) -> Bands:
        values, axes = self._part.asarray(maxworkers=1), self._part.axes
        if axes == "YX" and self._part is not self._page:
            values = np.stack([values, *(twin.asarray() for twin in self._twins()[1:])])
            axes = "IYX"
        pages = slices = 1
        for axis in reversed([n for n, name in enumerate(axes) if name not in "YXS"]):
            name, length = axes[axis], values.shape[axis]
            if self._is_of_channels(name, length):
                pages *= length
                continue
            slices *= 1 if name == "T" else length
            values = values.take(0, axis) if name == "T" else np.fmax.reduce(values, axis)
            axes = axes[:axis] + axes[axis + 1 :]
        values = np.moveaxis(values, [axes.index("Y"), axes.index("X")], [0, 1])
        no_data = None
        with suppress(TypeError, ValueError):
            no_data = float(np.array(float(self._page.tags.valueof("GDAL_NODATA")), values.dtype))
        return Bands(values.reshape(*values.shape[:2], -1), None, no_data, pages, slices)


def _is_opacity(values: np.ndarray) -> bool:
    """Whether the last band could be alpha. The data set decides whether it is."""
    last = values[..., -1]
    is_whole = last.max() == (1 if last.dtype.kind == "f" else white_for(last.max()))
    is_plain = values.dtype == np.uint8 or last.min() == last.max()
    return values.shape[2] in (2, 4) and bool(is_whole or is_plain)
