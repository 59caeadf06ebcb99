"""256 bytes that stay alike across copies, sizes and exposures of one picture, for any features.

Logarithms turn exposure into an offset, which a high-pass filter removes. Straight edges across the
whole frame go too, being common to unrelated pictures, and local contrast is evened out so that no
single strong edge decides. What remains is the picture's own pattern of spots and marks.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from PIL import Image

from firstsight.features.extractor import Extractor
from firstsight.utils.arrays import unit_rows

SIDE, _KEPT = 32, 16
LENGTH = _KEPT * _KEPT

_places = np.arange(SIDE)
_BLUR = np.exp(-((_places[:, None] - _places) ** 2) / 8).astype(np.float32)
_BLUR /= _BLUR.sum(axis=1, keepdims=True)
_COSINES = np.cos(np.outer(np.arange(1, _KEPT + 1), _places + 0.5) * np.pi / SIDE).astype(
    np.float32
)


@dataclass(frozen=True)
class Fingerprint(Extractor):
    kind: ClassVar = "fingerprint"
    dtype: ClassVar = np.uint8

    size: int = 112

    def __call__(self, image: Image.Image) -> np.ndarray:
        grey = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BOX)
        return fingerprints(np.asarray(grey)[None])[0]


def fingerprints(thumbnails: np.ndarray) -> np.ndarray:
    """(N, 32, 32) grey to (N, 256) bytes, with 128 for zero. A blank picture gives all zeros."""
    light = np.log(thumbnails.astype(np.float32) + 4)
    detail = light - _BLUR @ light @ _BLUR.T
    detail -= detail.mean(axis=1, keepdims=True)
    detail -= detail.mean(axis=2, keepdims=True)
    detail /= np.sqrt(_BLUR @ detail**2 @ _BLUR.T + 1e-5)
    waves = (_COSINES @ detail @ _COSINES.T).reshape(-1, LENGTH)
    peaks = np.maximum(np.abs(waves).max(axis=1, keepdims=True), 1e3 / SIDE)
    return (np.rint(127 * waves / peaks) + 128).astype(np.uint8)


def directions(prints: np.ndarray) -> np.ndarray:
    """Unit vectors, whose dot products are the pictures' correlations."""
    return unit_rows(prints.astype(np.float32) - 128)
