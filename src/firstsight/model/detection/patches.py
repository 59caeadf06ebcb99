"""An image as a grid of patches, each a few of the backbone's layers, in bytes."""

from collections.abc import Iterator, Sequence
from math import ceil, sqrt

import numpy as np
from PIL import Image

from firstsight.features.extractor import USUAL_SIZE, squashed
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.network import layer_norm

TWELFTHS = (3, 6, 9, 12)  # early layers see scratches, and late ones parts that are wrong
STEPS_IN_DEVIATION = 32  # so bytes reach four standard deviations
WINDOW = 40  # patches along a side, about as many as the backbone learned on
MOST_PATCHES = 48 * 48
_SHRINK = 3  # a large photo's side is cut by no more than this, up to the limit
_LEAST_ACROSS = 8  # patches across a strip


def size_for(sizes: Sequence[tuple[int, int]], patch: int) -> int:
    """The side of a square with as many patches as such images need to keep a small defect."""
    short, long = np.median(np.sort(sizes, axis=1), axis=0)
    for_a_strip = min(short, _LEAST_ACROSS * patch) * sqrt(long / short)
    side = max(USUAL_SIZE, sqrt(short * long) / _SHRINK, for_a_strip)
    return round(min(side / patch, sqrt(MOST_PATCHES))) * patch


def grid_for(width: int, height: int, patches: int) -> tuple[int, int]:
    """Rows and columns. The image keeps its shape."""
    short = max(1, round(sqrt(patches * min(width, height) / max(width, height))))
    return (round(patches / short), short) if width < height else (short, round(patches / short))


def windows(rows: int, columns: int) -> Iterator[tuple[slice, slice]]:
    """As few as cover the grid, all about one size."""
    down, across = (
        np.linspace(0, n, ceil(n / WINDOW) + 1).round().astype(int) for n in (rows, columns)
    )
    for top, bottom in zip(down.tolist(), down[1:].tolist(), strict=False):
        for left, right in zip(across.tolist(), across[1:].tolist(), strict=False):
            yield slice(top, bottom), slice(left, right)


def window_pictures(
    backbone: Backbone, image: Image.Image
) -> Iterator[tuple[tuple[slice, slice], Image.Image]]:
    (rows, columns) = grid_for(*image.size, backbone.patches)
    side = backbone.patch
    image = squashed(image, columns * side, rows * side)
    for down, across in windows(rows, columns):
        box = across.start * side, down.start * side, across.stop * side, down.stop * side
        yield (down, across), image.crop(box)


def patches_of(backbone: Backbone, image: Image.Image) -> np.ndarray:
    """(rows, columns, layers, width)"""
    grid = None
    for window, picture in window_pictures(backbone, image):
        columns, rows = (side // backbone.patch for side in picture.size)
        tokens = backbone.tokens(picture, TWELFTHS)[:, -rows * columns :]
        codes = np.rint(STEPS_IN_DEVIATION * layer_norm(tokens, 1e-6) + 128).clip(0, 255)
        if grid is None:
            grid = np.empty((*grid_for(*image.size, backbone.patches), *codes.shape[::2]), np.uint8)
        grid[window] = codes.swapaxes(0, 1).reshape(rows, columns, len(codes), -1)
    assert grid is not None
    return grid
