"""Every kind of TIFF, read by tifffile."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from firstsight.data import limits
from firstsight.data.decoding.pixels import white_for
from firstsight.data.decoding.reading import Bands

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 1, 2, 3, 5, 6, 8
_PREMULTIPLIED, _ALPHA = 1, 2
_JPEG = (6, 7)  # compressions that turn YCbCr to RGB themselves
_MOST_CHANNELS = 32  # more pages than this, of no stated meaning, are slices


class Tiff:
    """Grey pages are channels, unless the file says that they are slices or moments."""

    def __init__(self, file: BinaryIO, is_first_page: bool) -> None:
        from tifffile import TiffFile

        file.seek(0)
        self._file: Any = TiffFile(file)
        page: Any = self._file.pages.first
        self.size = page.imagewidth, page.imagelength
        self.orientation = page.tags.valueof(ExifTags.Base.Orientation)
        self.profile = page.tags.valueof(ExifTags.Base.InterColorProfile)
        self._page = self._part = page
        is_grey = page.photometric <= _BLACK_IS_ZERO and np.max(page.bitspersample) > 1
        if is_grey and not is_first_page and self._file.series[0].nbytes <= 8 * limits.PIXELS:
            self._part = self._file.series[0]
        self.nbytes = self._part.nbytes

    @property
    def has_unread_pages(self) -> bool:
        """Thumbnails and a pyramid's levels do not count."""
        others = self._file.pages[1:2] if self._part is self._page else []
        return "T" in self._part.axes or any(not page.is_reduced for page in others)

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
            if extras[-1] == _PREMULTIPLIED:
                opaque = 1 if alpha.dtype.kind == "f" else white_for(alpha.max())
                light = values * (opaque / np.maximum(alpha[..., None], 1e-6))
                values = np.minimum(light, opaque).astype(values.dtype)
        if kind == _WHITE_IS_ZERO:
            top = np.iinfo(values.dtype).max if bits <= 8 else 2**bits - 1
            top = top if values.dtype.kind == "u" else 0
            values = top - (values if values.dtype.kind != "i" else values.astype(float))
        return replace(bands, values=values, alpha=alpha)

    def _bands(self) -> Bands:
        values, axes = self._part.asarray(maxworkers=1), self._part.axes
        if axes == "YX" and self._part is not self._page:  # pages that were written one by one
            twins = [s for s in self._file.series[:_MOST_CHANNELS] if s.shape == values.shape]
            values = np.stack([values, *(twin.asarray() for twin in twins[1:])])
            axes = "IYX"
        pages = slices = 1
        for axis in reversed([n for n, name in enumerate(axes) if name not in "YXS"]):
            name, length = axes[axis], values.shape[axis]
            if name == "C" or (name in "IQE" and length <= _MOST_CHANNELS):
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
    """Many writers call any fourth band alpha. A true one is fully opaque somewhere."""
    last = values[..., -1]
    is_whole = last.max() == (1 if last.dtype.kind == "f" else white_for(last.max()))
    is_plain = values.dtype == np.uint8 or last.min() == last.max()
    return values.shape[2] in (2, 4) and bool(is_whole or is_plain)
