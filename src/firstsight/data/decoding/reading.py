"""How an image's numbers become the bytes of an RGB picture. docs/data.md states the rules."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from firstsight.data.decoding.pixels import deep_to_bytes, white_for
from firstsight.errors import UnreadableImage
from firstsight.utils.scratch import filled
from firstsight.utils.text import counted

_SAMPLE_SIDE = 512
_TAIL = 0.001  # of the pixels, at each end, may lie outside an image's range
_OPAQUE_SHARE = 0.25  # of what a mask shows at all, it shows at least this much fully


@dataclass(frozen=True)
class Bands:
    """An image that is more than 8-bit grey or RGB."""

    values: np.ndarray  # (height, width, channels)
    alpha: np.ndarray | None = None
    no_data: float | None = None
    pages: int = 1  # over which the channels were spread
    slices: int = 1  # of a stack, whose brightest values these are
    is_premultiplied: bool = False  # by its alpha

    @property
    def is_plain(self) -> bool:
        """Whether it is one picture of 8 bits after all, with or without alpha."""
        is_one_picture = len(self.usual_channels) == self.values.shape[2] and self.slices == 1
        return self.values.dtype == np.uint8 and is_one_picture

    @property
    def has_mask(self) -> bool:
        """Writers call any fourth band alpha. A true one is opaque over much of what it shows."""
        if self.alpha is None:
            return False
        step = max(1, max(self.alpha.shape) // _SAMPLE_SIDE)
        alpha, values = self.alpha[::step, ::step], self.values[::step, ::step]
        opaque = _opaque(alpha)
        is_drawing = not values.any()  # ink on a clear canvas
        return is_drawing or (alpha >= 0.98 * opaque).sum() >= _OPAQUE_SHARE * (alpha > 0).sum()

    def with_alpha_as_band(self) -> "Bands":
        if self.alpha is None or self.alpha.dtype == bool:
            return self
        return replace(self, values=np.dstack([self.values, self.alpha]), alpha=None)

    @property
    def usual_channels(self) -> list[int]:
        """Those of its first picture."""
        return list(range(min(3, self.values.shape[2] // self.pages)))

    def ranges(self) -> np.ndarray:
        """(2, channels): black and white, unmoved by hot pixels and by what has no value."""
        step = max(1, max(self.values.shape[:2]) // _SAMPLE_SIDE)
        sample = self.values[::step, ::step].astype(float)
        sample[~np.isfinite(sample) | (sample == self.no_data)] = np.nan
        low = high = sample
        if min(sample.shape[:2]) >= 8:  # a value counts if a whole 2×2 block reaches it
            corners = sample[1:, 1:], sample[1:, :-1], sample[:-1, 1:], sample[:-1, :-1]
            low, high = np.max(corners, axis=0), np.min(corners, axis=0)
        ends = np.full((2, sample.shape[2]), np.nan)
        for channel in np.flatnonzero(~np.isnan(low).all(axis=(0, 1))):
            lowest = np.nanquantile(low[..., channel], _TAIL)
            ends[:, channel] = sorted([lowest, np.nanquantile(high[..., channel], 1 - _TAIL)])
        return ends


@dataclass(frozen=True)
class Reading:
    """One rule for a whole data set. It is part of an extractor, and so of the model.

    Where there is none, as in older models, only the first picture's first three channels are read,
    each image is scaled by its own bit depth, and colour profiles are ignored.
    """

    channels: tuple[int, ...] = ()  # from 1, for red, green and blue; or else the first picture's
    black: tuple[float, ...] = ()  # for each channel; or else each image goes by its bit depth
    white: tuple[float, ...] = ()
    by_image: bool = False  # each image is stretched over its own range, to be looked at
    is_alpha_a_band: bool = False  # a measurement, such as near infrared, and not transparency

    def stored(self) -> dict[str, Any]:
        """The last field is left out if false, so that earlier releases' vectors still match."""
        fields = asdict(self)
        if not self.is_alpha_a_band:
            del fields["is_alpha_a_band"]
        return fields

    @classmethod
    def restored(cls, fields: dict[str, Any] | None) -> "Reading | None":
        if fields is None:
            return None
        channels, black, white = (tuple(fields[name]) for name in ("channels", "black", "white"))
        return cls(
            tuple(map(int, channels)),
            tuple(map(float, black)),
            tuple(map(float, white)),
            is_alpha_a_band=bool(fields.get("is_alpha_a_band")),
        )


TO_LOOK_AT = Reading(by_image=True)


def as_picture(bands: Bands, reading: Reading | None) -> Image.Image:
    """One channel is grey, and two are red and green."""
    chosen = bands.usual_channels
    if reading and reading.is_alpha_a_band:
        bands = bands.with_alpha_as_band()
    elif reading and reading.by_image and not bands.has_mask:
        bands = replace(bands, alpha=None)
    elif bands.is_premultiplied and bands.alpha is not None:
        opaque = _opaque(bands.alpha)
        straight = bands.values * (opaque / np.maximum(bands.alpha[..., None], 1e-6))
        bands = replace(bands, values=np.minimum(straight, opaque).astype(bands.values.dtype))
    count = bands.values.shape[2]
    if reading and reading.channels:
        if max(reading.channels) > count:
            has, needed = counted(count, "channel"), max(reading.channels)
            raise UnreadableImage(f"has {has}, and channel {needed} is needed")
        chosen = [number - 1 for number in reading.channels]
    elif reading and reading.by_image and count > 3:
        chosen = [count - 1, count // 2, 0]
    values = bands.values if chosen == list(range(count)) else bands.values[..., chosen]
    if values.dtype == np.uint8:
        light = values
    elif reading and reading.by_image:
        black, white = Bands(values, no_data=bands.no_data).ranges()
        light = _scaled(values, black, white, bands.no_data)
    elif reading and reading.white:
        black, white = (np.resize(end, len(chosen)) for end in (reading.black, reading.white))
        light = _scaled(values, black, white, bands.no_data)
    else:
        light = deep_to_bytes(values)
    light = np.pad(light, [(0, 0), (0, 0), (0, 1)]) if light.shape[2] == 2 else light
    picture = Image.fromarray(np.ascontiguousarray(light[..., 0] if len(chosen) == 1 else light))
    if (alpha := bands.alpha) is not None:
        alpha = alpha * np.float32(255 / _opaque(alpha))
        picture.putalpha(Image.fromarray(np.rint(alpha).clip(0, 255).astype(np.uint8)))
    return picture


def _opaque(alpha: np.ndarray) -> int:
    is_share = alpha.dtype.kind in "bf" and alpha.max() <= 1
    return 1 if is_share else white_for(alpha.max())


def _scaled(
    values: np.ndarray, black: np.ndarray, white: np.ndarray, no_data: float | None
) -> np.ndarray:
    """What has no value is black."""
    factor = 255 / np.where(white > black, white - black, 1)

    def block(rows: slice) -> np.ndarray:
        light = np.where(values[rows] == no_data, 0, (values[rows] - black) * factor)
        return np.rint(np.nan_to_num(light, posinf=255).clip(0, 255))

    return filled(values.shape, np.uint8, block)
