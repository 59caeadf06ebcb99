"""Three views of each patch, each a few bytes, in which a detector looks for its nearest good one.

An early layer sees scratches and stains, and a late one shapes that are wrong. The third view is
the mean of a patch and its eight neighbours, with its place, and so sees a part that is missing.
Most of the image's own mean is taken off first, since that follows the light.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from firstsight.transforms.pca import principal_axes
from firstsight.utils.arrays import fixed_sample
from firstsight.utils.container import FLOATS, Contents
from firstsight.utils.onnx_graph import FLOAT, Graph

LAYERS = (3, 9, 4)  # in twelfths of the depth. The last is the view with neighbours.
_WIDTH, _PLACE_COLUMNS = 128, 12
_OWN_MEAN = 0.75  # the rest is left, so that a part of the wrong colour still stands out
_LENGTH = 100  # of a usual patch, in steps of a byte
_PLACE_WEIGHT = 6  # how many usual lengths it costs to cross the whole image
_FITTED_PATCHES = 6000


@dataclass(frozen=True)
class Views:
    """codes = features @ axes + place @ place_axes + offsets"""

    axes: np.ndarray  # (views, width, _WIDTH)
    place_axes: np.ndarray  # (views, 2, _WIDTH)
    offsets: np.ndarray  # (views, _WIDTH)

    @classmethod
    def fit(cls, grids: list[np.ndarray]) -> Self:
        """Each view's axes are its principal components on these images."""
        count, width = len(LAYERS), grids[0].shape[3]
        each = _FITTED_PATCHES // len(grids)
        found = (_with_context(grid.astype(np.float32)).reshape(-1, count, width) for grid in grids)
        patches = np.concatenate([rows[fixed_sample(len(rows), each)] for rows in found])
        axes, place_axes = np.zeros((count, width, _WIDTH), "f"), np.zeros((count, 2, _WIDTH), "f")
        for view, rows in enumerate(patches.swapaxes(0, 1)):
            own = principal_axes(rows, min(width, _WIDTH - _PLACE_COLUMNS)).T
            length = np.sqrt(np.var(rows @ own, axis=0).sum())
            axes[view, :, : own.shape[1]] = own * _LENGTH / max(length, 1)
        # A place is spread over several bytes, as one could not hold its range.
        spread = np.tile(np.eye(2), _PLACE_COLUMNS // 2) / np.sqrt(_PLACE_COLUMNS / 2)
        place_axes[-1, :, -_PLACE_COLUMNS:] = _PLACE_WEIGHT * _LENGTH * spread
        means = np.einsum("vw,vwd->vd", patches.mean(axis=0), axes) + place_axes.sum(axis=1) / 2
        return cls(axes, place_axes, 128 - means)

    def __call__(self, grid: np.ndarray) -> np.ndarray:
        """From (rows, columns, layers, width) to (rows, columns, views, _WIDTH), in bytes."""
        by_view = grid.reshape(-1, *grid.shape[2:]).swapaxes(0, 1).astype(np.float32)
        projected = (by_view @ self.axes).swapaxes(0, 1).reshape(*grid.shape[:3], -1)
        placed = np.einsum("rcp,vpd->rcvd", places_in(grid), self.place_axes)
        codes = _with_context(projected) + placed + self.offsets
        return np.rint(codes).clip(0, 255).astype(np.uint8)

    def onnx(self, graph: Graph, grid: str) -> str:
        """From (layers, rows, columns, width) to (views, rows, columns, _WIDTH), in floats."""
        op = graph.op
        projected = op("MatMul", grid, self.axes[:, None])
        centred = op("Sub", projected, op("Mul", op("ReduceMean", projected, [1, 2]), _OWN_MEAN))
        planes = op("Transpose", op("Slice", centred, [-1], [len(LAYERS)], [0]), perm=[0, 3, 1, 2])
        pooled = op("AveragePool", planes, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
        context = op("Transpose", pooled, perm=[0, 2, 3, 1])
        codes = op("Concat", op("Slice", centred, [0], [-1], [0]), context, axis=0)
        for axis, shape in ((0, [1, -1, 1, 1]), (1, [1, 1, -1, 1])):
            count = op("Cast", op("Gather", op("Shape", grid), axis + 1), to=FLOAT)
            places = op("Reshape", op("Div", op("Range", 0.5, count, 1.0), count), shape)
            codes = op("Add", codes, op("Mul", places, self.place_axes[:, None, None, axis]))
        return op("Clip", op("Round", op("Add", codes, self.offsets[:, None, None])), 0.0, 255.0)

    def stored(self) -> dict[str, Any]:
        return {f"views.{name}": array for name, array in vars(self).items()}

    @classmethod
    def restored(cls, file: Contents) -> Self | None:
        """None for a model of format version 3, which compares whole layers."""
        if not (own := file.under("views.")):
            return None
        return cls(
            own.array("axes", FLOATS, len(LAYERS), None, _WIDTH),
            own.array("place_axes", FLOATS, len(LAYERS), 2, _WIDTH),
            own.array("offsets", FLOATS, len(LAYERS), _WIDTH),
        )


def places_in(grid: np.ndarray) -> np.ndarray:
    """(rows, columns, 2): each patch's centre, down and across, from 0 to 1."""
    return ((np.indices(grid.shape[:2]).transpose(1, 2, 0) + 0.5) / grid.shape[:2]).astype(
        np.float32
    )


def _with_context(grid: np.ndarray) -> np.ndarray:
    grid = grid - _OWN_MEAN * grid.mean(axis=(0, 1))
    down, across = (_neighbour_means(count) for count in grid.shape[:2])
    last = grid[:, :, -1]
    grid[:, :, -1] = across @ (down @ last.reshape(len(last), -1)).reshape(last.shape)
    return grid


def _neighbour_means(count: int) -> np.ndarray:
    is_near = np.abs(np.arange(count)[:, None] - np.arange(count)) <= 1
    return (is_near / is_near.sum(axis=1, keepdims=True)).astype(np.float32)
