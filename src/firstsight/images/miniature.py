"""A small copy of each picture, by which relatives are found whatever the features."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar

import numpy as np
from PIL import Image

from firstsight import _native
from firstsight.data.decoding.reading import TO_LOOK_AT, Reading
from firstsight.features.extractor import Extractor
from firstsight.utils.arrays import blocks
from firstsight.utils.parallel import parallel_map
from firstsight.utils.scratch import allocate

SIDE, COLOUR_SIDE = 64, 16
_LIGHT_BYTES = SIDE * SIDE


@dataclass(frozen=True)
class Miniature(Extractor):
    """Luma at 64×64, two planes of chroma at 16×16, and the picture's own sides, up to 64."""

    kind: ClassVar = "miniature"
    dtype: ClassVar = np.uint8

    size: int = SIDE
    reading: Reading | None = field(default=TO_LOOK_AT, kw_only=True)

    def __call__(self, image: Image.Image) -> np.ndarray:
        small = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, reducing_gap=3)
        colour = np.asarray(small.reduce(SIDE // COLOUR_SIDE).convert("YCbCr")).transpose(2, 0, 1)
        sides = np.minimum(image.size, SIDE).astype(np.uint8)
        return np.concatenate([np.asarray(small.convert("L")).ravel(), colour[1:].ravel(), sides])


def luma(miniatures: np.ndarray) -> np.ndarray:
    return miniatures[:, :_LIGHT_BYTES].reshape(-1, SIDE, SIDE)


def chroma(miniatures: np.ndarray) -> np.ndarray:
    return miniatures[:, _LIGHT_BYTES:-2].reshape(-1, 2, COLOUR_SIDE, COLOUR_SIDE)


def true_pixels(miniatures: np.ndarray) -> np.ndarray:
    """Fewer than 64×64 if the picture was enlarged."""
    return miniatures[:, -2:].prod(axis=1, dtype=int)


def per_picture(miniatures: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`compute` on a few at a time, on all threads."""
    sample, parts = compute(miniatures[:1]), blocks(len(miniatures), 1, 64)
    result = allocate((len(miniatures), *sample.shape[1:]), sample.dtype)
    for part, values in zip(
        parts, parallel_map(lambda p: compute(miniatures[p]), parts), strict=True
    ):
        result[part] = values
    return result


def warped(pictures: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Each picture of bytes as its warp sees it, with NaN outside."""
    _native.resample(np.ascontiguousarray(pictures), warps, result := np.empty(pictures.shape, "f"))
    return result


def blurred(pictures: np.ndarray, sigma: float, side: int | None = None) -> np.ndarray:
    """A Gaussian blur of `sigma` pixels, sampled on a grid of `side`."""
    matrix = gaussian_rows(pictures.shape[-1], side or pictures.shape[-1], sigma)
    across = pictures.reshape(-1, matrix.shape[1]).astype(np.float32, copy=False) @ matrix.T
    return matrix @ across.reshape(*pictures.shape[:-1], len(matrix))


@cache
def gaussian_rows(given: int, wanted: int, sigma: float) -> np.ndarray:
    centres = (np.arange(wanted) + 0.5) * given / wanted - 0.5
    weights = np.exp(-0.5 * ((centres[:, None] - np.arange(given)) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # subnormal numbers are slow
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def pattern(pictures: np.ndarray) -> np.ndarray:
    """Detail at an even contrast: d / sqrt(blur(d²) + 1), where d = x - blur(x).

    Exposure hardly changes it, and no single strong edge outweighs the rest of the picture.
    """
    detail = pictures - blurred(pictures, 1.5)
    return detail / np.sqrt(blurred(detail * detail, 2) + 1)
