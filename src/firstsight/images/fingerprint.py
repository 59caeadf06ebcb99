"""256 bytes that stay alike across copies of a picture, and from which it cannot be drawn again.

A model keeps them, to know its training images when their files are gone. Logarithms turn exposure
into an offset, which a high-pass filter removes. Straight edges across the whole frame go too, and
local contrast is evened out. What remains is the picture's own pattern of spots and marks.
"""

import numpy as np

from firstsight.images.miniature import SIDE, blurred, luma, per_picture, true_pixels
from firstsight.neighbors.exact import ExactIndex

_SIDE, _KEPT = 32, 16
LENGTH = _KEPT * _KEPT
_COSINES = np.cos(np.outer(np.arange(1, _KEPT + 1), np.arange(_SIDE) + 0.5) * np.pi / _SIDE)


def fingerprints(miniatures: np.ndarray) -> np.ndarray:
    """128 stands for zero."""

    def of(part: np.ndarray) -> np.ndarray:
        light = np.log(luma(part).reshape(-1, _SIDE, 2, _SIDE, 2).mean(axis=(2, 4), dtype="f") + 4)
        detail = light - blurred(light, 2)
        detail -= detail.mean(axis=1, keepdims=True)
        detail -= detail.mean(axis=2, keepdims=True)
        detail /= np.sqrt(blurred(detail**2, 2) + 1e-5)
        waves = (_COSINES @ detail @ _COSINES.T).reshape(-1, LENGTH)
        peaks = np.maximum(np.abs(waves).max(axis=1, keepdims=True), 1e3 / _SIDE)
        return (np.rint(127 * waves / peaks) + 128).astype(np.uint8)

    return per_picture(miniatures, of)


def match_any(miniatures: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each picture's fingerprint is all but equal to a known one."""
    ours, theirs = (prints.astype(np.float32) - 128 for prints in (fingerprints(miniatures), known))
    distances = ExactIndex(theirs, "cosine").search(ours, 1).distances[:, 0]
    return distances < 0.03 * true_pixels(miniatures) / SIDE**2
