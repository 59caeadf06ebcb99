"""The colours that HEIC and AVIF state by number (ITU-T H.273), in place of a profile."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import ImageFilter

_D65 = 0.3127, 0.3290
_SRGB = (0.640, 0.330), (0.300, 0.600), (0.150, 0.060)
_PRIMARIES = {  # the x and y of red, green and blue
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_STEPS = 52  # of the table, so that each is five levels
_WHITE_NITS = 203  # of paper in an HDR picture, by ITU-R BT.2408


class Nclx(NamedTuple):
    primaries: int
    transfer: int


def _from_srgb(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _from_pq(signal: np.ndarray) -> np.ndarray:
    power = signal ** (1 / 78.84375)
    share = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    return 10_000 * share ** (1 / 0.1593017578125) / _WHITE_NITS


def _from_hlg(signal: np.ndarray) -> np.ndarray:
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return 1000 * np.where(signal <= 0.5, signal**2 / 3, upper) ** 1.2 / _WHITE_NITS


# From a signal to light, where white is 1. The curves of television are shown as sRGB's is.
_TRANSFERS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    4: lambda signal: signal**2.2,
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    16: _from_pq,
    18: _from_hlg,
}


@lru_cache(maxsize=8)
def table_to_srgb(colours: Nclx) -> ImageFilter.Color3DLUT | None:
    """None where it would change nothing. What sRGB cannot show is clipped."""
    if colours.primaries not in _PRIMARIES and colours.transfer not in _TRANSFERS:
        return None
    levels = _TRANSFERS.get(colours.transfer, _from_srgb)(np.linspace(0, 1, _STEPS))
    blue, green, red = np.meshgrid(levels, levels, levels, indexing="ij")
    matrix = np.linalg.solve(_to_xyz(_SRGB), _to_xyz(_PRIMARIES.get(colours.primaries, _SRGB)))
    light = (np.stack([red, green, blue], axis=-1) @ matrix.T).clip(0, 1)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_STEPS, signal.astype(np.float32))


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    *columns, white = ([x / y, 1, (1 - x - y) / y] for x, y in (*primaries, _D65))
    matrix = np.transpose(columns)
    return matrix * np.linalg.solve(matrix, white)
