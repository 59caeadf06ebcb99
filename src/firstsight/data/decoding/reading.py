"""How an image's numbers become the bytes of an RGB picture. docs/data.md states the rules."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from firstsight.data.decoding.pixels import deep_to_bytes, white_for
from firstsight.errors import UnreadableImage
from firstsight.utils.scratch import filled
from firstsight.utils.text import counted

_SAMPLE_SIDE = 512
_TAIL = 0.001  # of the pixels, at each end, may lie outside an image's range


@dataclass(frozen=True)
class Bands:
    """An image that is more than 8-bit grey or RGB."""

    values: np.ndarray  # (height, width, channels)
    alpha: np.ndarray | None = None
    no_data: float | None = None
    pages: int = 1  # over which the channels were spread
    slices: int = 1  # of a stack, whose brightest values these are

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

    @classmethod
    def restored(cls, fields: dict[str, Any] | None) -> "Reading | None":
        if fields is None:
            return None
        channels, black, white = (tuple(fields[name]) for name in ("channels", "black", "white"))
        return cls(tuple(map(int, channels)), tuple(map(float, black)), tuple(map(float, white)))


TO_LOOK_AT = Reading(by_image=True)


def as_picture(bands: Bands, reading: Reading | None) -> Image.Image:
    """One channel is grey, and two are red and green."""
    count, chosen = bands.values.shape[2], bands.usual_channels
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
        is_share = alpha.dtype.kind in "bf" and alpha.max() <= 1
        alpha = alpha * np.float32(255 / (1 if is_share else white_for(alpha.max())))
        picture.putalpha(Image.fromarray(np.rint(alpha).clip(0, 255).astype(np.uint8)))
    return picture


def _scaled(
    values: np.ndarray, black: np.ndarray, white: np.ndarray, no_data: float | None
) -> np.ndarray:
    """What has no value is black."""
    factor = 255 / np.where(white > black, white - black, 1)

    def block(rows: slice) -> np.ndarray:
        light = np.where(values[rows] == no_data, 0, (values[rows] - black) * factor)
        return np.rint(np.nan_to_num(light, posinf=255).clip(0, 255))

    return filled(values.shape, np.uint8, block)
