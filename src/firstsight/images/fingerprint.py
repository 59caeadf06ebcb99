"""128 bits that stay alike across copies of a picture, and from which it cannot be drawn again.

A model keeps them, to know its training images when their files are gone. Logarithms turn exposure
into an offset, which a high-pass filter removes. Straight edges across the whole frame go too, and
local contrast is evened out. What remains is the picture's own pattern of spots and marks. Each bit
says on which side of a random plane that pattern lies (Charikar's SimHash).
"""

import hashlib

import numpy as np

from firstsight.images.miniature import SIDE, blurred, luma, per_picture, true_pixels
from firstsight.neighbors.exact import ExactIndex
from firstsight.utils.arrays import fixed_sample

_SIDE, _KEPT, _BITS = 32, 16, 128
LENGTH = _BITS // 8
_COSINES = np.cos(np.outer(np.arange(1, _KEPT + 1), np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
_FEWEST_DIFFERENT, _MOST_DIFFERENT = 4, 14  # bits of a copy, for the tiniest pictures and for all


def fingerprints(miniatures: np.ndarray) -> np.ndarray:
    def of(part: np.ndarray) -> np.ndarray:
        light = np.log(luma(part).reshape(-1, _SIDE, 2, _SIDE, 2).mean(axis=(2, 4), dtype="f") + 4)
        detail = light - blurred(light, 2)
        detail -= detail.mean(axis=1, keepdims=True)
        detail -= detail.mean(axis=2, keepdims=True)
        detail /= np.sqrt(blurred(detail**2, 2) + 1e-5)
        return signs_of((_COSINES @ detail @ _COSINES.T).reshape(len(part), -1))

    return per_picture(miniatures, of)


def signs_of(waves: np.ndarray) -> np.ndarray:
    """A blank picture's are all zero."""
    seed = hashlib.shake_128(b"firstsight").digest(_KEPT * _KEPT * LENGTH)  # the same for ever
    planes = np.unpackbits(np.frombuffer(seed, np.uint8)).reshape(-1, _BITS) - np.float32(0.5)
    is_blank = np.abs(waves).max(axis=1, keepdims=True) < 1
    return np.packbits((waves @ planes > 0) & ~is_blank, axis=1)


def match_any(miniatures: np.ndarray, known: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Whether each picture is closer to a known one than unrelated known ones are to each other."""
    ours, theirs = (np.unpackbits(prints, axis=1) for prints in (fingerprints(miniatures), known))
    index = ExactIndex(theirs, "l1")
    sample = fixed_sample(len(theirs), 1000)
    most = np.interp(true_pixels(miniatures), [0, SIDE**2], [_FEWEST_DIFFERENT, _MOST_DIFFERENT])
    if groups is not None and len(np.unique(groups)) > 1:
        codes = np.unique(groups, return_inverse=True)[1]
        apart = index.search(theirs[sample], 1, codes, codes[sample]).distances[:, 0]
        most = np.minimum(most, np.quantile(apart, 0.02) - 2)
    return (index.search(ours, 1).distances[:, 0] <= most) & ours.any(axis=1)
