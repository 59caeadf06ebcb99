"""DICOM, read by pydicom, and shown as a viewer shows it: rescaled, windowed, and with white high.

A header names a patient. So no text of it is passed on, and pydicom's messages, which quote it,
are silenced.
"""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from firstsight.data.decoding.reader import GLANCE_SIDE, ClipReader
from firstsight.data.decoding.reading import Bands, Reading, as_picture
from firstsight.errors import UnreadableImage, import_extra
from firstsight.utils.arrays import spread_over

_MOST_GLANCES = 64
# An enhanced file keeps these apart from its other fields, for all frames or for each.
_FRAME_GROUPS = "PixelValueTransformationSequence", "FrameVOILUTSequence"


class Dicom(ClipReader):
    title = "DICOM"
    # Old files have no preamble, and begin with a field of group 2 or 8.
    signature = re.compile(
        rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0([A-Z]{2}.\0|.\0\0\0)", flags=re.DOTALL
    )

    def __init__(self, file: BinaryIO, is_first_page: bool = False) -> None:
        self.require_library()
        from pydicom import dcmread

        warnings.filterwarnings("ignore", module="pydicom")
        self._file = file
        self._whole: Any = None
        self.header: Any = dcmread(file, stop_before_pixels=True, force=True)
        if not self.header.get("Rows"):
            raise UnreadableImage("a DICOM file with no picture")
        self.size = self.header.Columns, self.header.Rows
        self.frames = int(self.header.get("NumberOfFrames") or 1)
        self.nbytes = 8 * prod(self.size) * self.channels
        self.profile = self.header.get("ICCProfile")
        self._seconds_apart = float(self.header.get("FrameTime") or 1000) / 1000

    @staticmethod
    def require_library() -> None:
        import_extra("pydicom", "dicom", "DICOM", UnreadableImage)
        _set_up_pydicom()

    @property
    def channels(self) -> int:
        return self.header.get("SamplesPerPixel") or 1

    def read(self) -> Bands:
        return self._frame(self.frames // 2)

    def glances(self) -> Iterator[tuple[float, np.ndarray]]:
        for number in spread_over(self.frames, _MOST_GLANCES).tolist():
            picture = as_picture(self._frame(number), Reading()).convert("RGB")
            glance = picture.resize((GLANCE_SIDE, GLANCE_SIDE), Image.Resampling.BOX)
            yield round(number * self._seconds_apart, 3), np.asarray(glance)

    def pictures(self, times: Sequence[float]) -> Iterator[Bands]:
        return (self._frame(round(time / self._seconds_apart)) for time in times)

    def _frame(self, number: int) -> Bands:
        from pydicom.pixels import apply_color_lut

        stored, kind = self._stored(number), self.header.PhotometricInterpretation
        if kind == "PALETTE COLOR":
            colours = apply_color_lut(stored, self.header)[..., :3]
            return Bands((colours >> 8 * (colours.max() > 255)).astype(np.uint8))
        if stored.ndim == 3:  # pydicom has turned it to RGB
            return Bands((stored >> max(0, self.header.BitsStored - 8)).astype(np.uint8))
        return _as_shown(stored, self._fields_of(number))

    def _stored(self, number: int) -> np.ndarray:
        from pydicom import dcmread, uid
        from pydicom.pixels import pixel_array

        syntax = self.header.file_meta.get("TransferSyntaxUID")
        if syntax and not _has_decoder(syntax):
            name = syntax.name if syntax.is_transfer_syntax else "a private compression"
            raise UnreadableImage(f"DICOM in {name}, which cannot be decoded")
        if syntax and self.frames > 1 and not syntax.is_deflated:
            return pixel_array(self._file, index=number)
        if self._whole is None:  # reading it all copes with more kinds of file
            self._file.seek(0)
            self._whole = whole = dcmread(self._file, force=True)
            is_implicit = whole.original_encoding[0]
            implied = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
            whole.file_meta.TransferSyntaxUID = syntax or implied
        return pixel_array(self._whole, index=number)

    def _fields_of(self, number: int) -> Any:
        from pydicom import Dataset

        fields = Dataset(dict(self.header.group_dataset(0x0028).items()))
        fields.file_meta = self.header.file_meta
        fields.set_original_encoding(*self.header.original_encoding)
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        own = (self.header.get("PerFrameFunctionalGroupsSequence") or [])[number : number + 1]
        for groups in (*shared, *own):
            for name in _FRAME_GROUPS:
                for item in groups.get(name) or []:
                    fields.update(item)
        return fields


def _has_decoder(syntax: Any) -> bool:
    from pydicom.pixels import get_decoder

    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def _as_shown(stored: np.ndarray, fields: Any) -> Bands:
    """With no window, the rescaled values are left for the data set's own range."""
    from pydicom.pixels import apply_modality_lut

    values = apply_modality_lut(stored, fields)
    is_inverted = fields.PhotometricInterpretation == "MONOCHROME1"
    padding = fields.get("PixelPaddingValue")
    is_padding = stored == padding if isinstance(padding, int) else False
    if (light := _windowed(values, fields)) is not None:
        light = np.where(is_padding, 0, 1 - light if is_inverted else light)
        return Bands(np.rint(255 * light).astype(np.uint8)[..., None])
    if is_inverted:
        count = 2 ** fields.get("BitsStored", 0)
        lowest = -count // 2 if fields.get("PixelRepresentation") else 0
        ends = apply_modality_lut(np.array([lowest, lowest + count - 1]), fields)
        values = float(ends[0]) + float(ends[1]) - values.astype(np.float32)
    if stored.dtype == np.uint8 and fields.BitsStored == 8 and fields.get("RescaleSlope", 1) == 1:
        return Bands(np.where(is_padding, 0, 255 - stored if is_inverted else stored)[..., None])
    return Bands(np.where(is_padding, np.nan, values).astype(np.float32)[..., None])


def _windowed(values: np.ndarray, fields: Any) -> np.ndarray | None:
    """From 0 to 1, by the file's first window, or else its first table."""
    from pydicom.pixels import apply_voi, apply_windowing

    width = np.ravel(fields.get("WindowWidth") or 0)[0]
    if width >= 1 and fields.get("WindowCenter") is not None:
        with np.errstate(over="ignore"):
            black, white = apply_windowing(np.array([-1e30, 1e30]), fields)
            return (apply_windowing(values, fields) - black) / (white - black)
    if tables := fields.get("VOILUTSequence"):
        light = apply_voi(np.rint(values).astype(np.int64), fields)
        return (light / (2 ** tables[0].LUTDescriptor[2] - 1)).clip(0, 1)
    return None


@cache
def _set_up_pydicom() -> None:
    from firstsight.data.decoding import dicom_codecs

    logging.getLogger("pydicom").disabled = True
    dicom_codecs.register()
