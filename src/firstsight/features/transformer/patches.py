"""An image as a grid of patches, each a few of the backbone's layers, in bytes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, sqrt
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from firstsight.errors import FirstsightError
from firstsight.features.extractor import USUAL_SIZE, Extractor, squashed
from firstsight.features.onnx_resizing import in_whole_patches, sides_of
from firstsight.features.transformer.backbone import Backbone
from firstsight.features.transformer.network import Pool, layer_norm
from firstsight.utils.arrays import batched
from firstsight.utils.onnx_graph import Graph, OnnxFeatures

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


def window_counts(rows: int, columns: int) -> tuple[int, int]:
    return ceil(rows / WINDOW), ceil(columns / WINDOW)


def windows(rows: int, columns: int) -> Iterator[tuple[slice, slice]]:
    """As few as cover the grid, all about one size."""
    down, across = (
        [round(side * n / count) for n in range(count + 1)]
        for side, count in zip((rows, columns), window_counts(rows, columns), strict=True)
    )
    for top, bottom in pairwise(down):
        for left, right in pairwise(across):
            yield slice(top, bottom), slice(left, right)


@dataclass(frozen=True)
class Patches(Extractor):
    """It gives a grid of patches as bytes, behind the grid's shape. `grid` reads that back."""

    kind: ClassVar = "patches"
    is_backbone: ClassVar = True
    dtype: ClassVar = np.uint8

    backbone: Backbone
    layers: tuple[int, ...]  # in twelfths of the depth
    usual_windows: tuple[int, int] = (1, 1)  # an export cuts every image into so many

    @classmethod
    def of(
        cls, backbone: Backbone, layers: tuple[int, ...], usual_windows: tuple[int, int] = (1, 1)
    ) -> Self:
        return cls(backbone.size, backbone, layers, usual_windows, reading=backbone.reading)

    @property
    def name(self) -> str:
        return self.backbone.name

    @property
    def decode_side(self) -> int:
        return self.backbone.decode_side

    def spec(self) -> dict[str, Any]:
        return self.backbone.spec() | {"layers": list(self.layers)}

    def with_weights_in(self, folder: Path) -> Self:
        return self.of(self.backbone.with_weights_in(folder), self.layers, self.usual_windows)

    def on_gpu(self) -> Self:
        raise FirstsightError("A detector runs on the CPU's 8-bit kernels. Leave out --device.")

    def prepare(self) -> None:
        self.backbone.prepare()

    def __call__(self, image: Image.Image) -> np.ndarray:
        shape, grid = grid_for(*image.size, self.backbone.patches), None
        for window, picture in self._windows(image):
            columns, rows = (side // self.backbone.patch for side in picture.size)
            tokens = self.backbone.tokens(picture, self.layers)[:, -rows * columns :]
            codes = np.rint(STEPS_IN_DEVIATION * layer_norm(tokens, 1e-6) + 128).clip(0, 255)
            if grid is None:
                grid = np.empty((*shape, len(codes), codes.shape[2]), np.uint8)
            grid[window] = codes.swapaxes(0, 1).reshape(rows, columns, len(codes), -1)
        return np.concatenate([np.array(shape, "<u4").view(np.uint8), grid], axis=None)

    def grid(self, patches: np.ndarray) -> np.ndarray:
        """(rows, columns, layers, width)"""
        rows, columns = patches[:8].view("<u4").tolist()
        return patches[8:].reshape(rows, columns, len(self.layers), -1)

    def onnx(self) -> OnnxFeatures:
        """It gives (layers, rows, columns, width), as the bytes' values."""
        built = self.backbone.standard_network(tuple(Pool(n, "mean", 1.0) for n in self.layers))
        network, patch = built.graph, self.backbone.patch
        sides = network.op("Div", sides_of(network, "image"), patch)
        shape = network.op("Concat", [len(self.layers)], sides, [-1], axis=0)
        tokens = network.op("Reshape", network.op("Concat", *built.patches, axis=0), shape)

        graph, (down, across) = Graph(), self.usual_windows
        image = in_whole_patches(graph, self.backbone.patches, patch)
        pictures = graph.windows(image, (1, 2), (down, across), patch)
        parts = [graph.include(network, tokens, picture) for picture in pictures]
        rows = [graph.op("Concat", *row, axis=2) for row in batched(parts, across)]
        steps = graph.op("Mul", graph.op("Concat", *rows, axis=1), float(STEPS_IN_DEVIATION))
        codes = graph.op("Clip", graph.op("Round", graph.op("Add", steps, 128.0)), 0.0, 255.0)
        return OnnxFeatures(graph, codes, {"patch": patch, "patches": self.backbone.patches})

    @property
    def is_rounded(self) -> bool:
        return True

    def export_bytes(self) -> int:
        if self.backbone.path:
            return super().export_bytes()
        unused = self.backbone.bytes_of_layers(12 - max(self.layers))
        more_windows = self.usual_windows[0] * self.usual_windows[1] - 1  # each has its operators
        return self.backbone.export_bytes() - unused + 200_000 * more_windows

    def onnx_inputs(self, image: Image.Image) -> list[np.ndarray]:
        return [np.asarray(picture) for _, picture in self._windows(image)]

    def _windows(self, image: Image.Image) -> Iterator[tuple[tuple[slice, slice], Image.Image]]:
        rows, columns = grid_for(*image.size, self.backbone.patches)
        side = self.backbone.patch
        image = squashed(image, columns * side, rows * side)
        for down, across in windows(rows, columns):
            box = across.start * side, down.start * side, across.stop * side, down.stop * side
            yield (down, across), image.crop(box)
