"""The lecture's features, which need no weights: pixels, HOG and edges."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from firstsight.features.extractor import Extractor, squashed
from firstsight.features.onnx_resizing import resized
from firstsight.utils.onnx_graph import FLOAT, Graph, OnnxFeatures

_CELLS = 8  # along each side
_HUES = 12


@dataclass(frozen=True)
class Pixels(Extractor):
    """The bytes themselves, in the order (height, width, channel). `size` is the width."""

    kind: ClassVar = "pixels"
    default_scale: ClassVar = "center"
    dtype: ClassVar = np.uint8

    height: int
    grey: bool

    def __post_init__(self) -> None:
        self._check_size(self.size, 1)
        self._check_size(self.height, 1)

    @property
    def pixel_shape(self) -> tuple[int, int, int]:
        return self.height, self.size, 1 if self.grey else 3

    @property
    def sized_name(self) -> str:
        return super().sized_name if self.size == self.height else self.name

    def settings(self) -> dict[str, Any]:
        return {"features": self.name}  # a size that came from the images need not be square

    def evidence(self, image: Image.Image, direction: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return ((self(image) - mean) * direction).reshape(self.pixel_shape).sum(axis=2)

    def onnx(self) -> OnnxFeatures:
        graph = Graph()
        pixels = graph.op("Cast", resized(graph, "image", [self.height, self.size]), to=FLOAT)
        if self.grey:  # as Pillow converts
            light = graph.op("MatMul", pixels, np.array([19595, 38470, 7471]) / 65536)
            pixels = graph.op("Floor", graph.op("Add", light, 0.5))
        features = graph.op("Reshape", pixels, [1, -1])
        return OnnxFeatures(graph, features, {"size": [self.size, self.height]})

    def onnx_inputs(self, image: Image.Image) -> list[np.ndarray]:
        return [self(image).reshape(self.pixel_shape)]

    def __call__(self, image: Image.Image) -> np.ndarray:
        small = squashed(image, self.size, self.height)
        return np.asarray(small.convert("L") if self.grey else small).ravel()


@dataclass(frozen=True)
class Hog(Extractor):
    """Histograms of oriented gradients in 8×8 cells, then a histogram of hues."""

    kind: ClassVar = "hog"
    default_scale: ClassVar = "center"

    def __post_init__(self) -> None:
        self._check_size(self.size, 2 * _CELLS)

    def evidence(self, image: Image.Image, direction: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """For each block of 2×2 cells. The hues have no place."""
        added = ((self(image) - mean) * direction)[:-_HUES]
        return added.reshape(_CELLS - 1, _CELLS - 1, -1).sum(axis=2)

    def __call__(self, image: Image.Image) -> np.ndarray:
        from skimage.feature import hog

        cell = round(self.size / _CELLS)
        small = squashed(image, cell * _CELLS, cell * _CELLS)
        grey = np.asarray(small.convert("L"), np.float32)
        shapes = hog(grey, 9, (cell, cell), cells_per_block=(2, 2), block_norm="L2")
        hue, saturation, _ = np.asarray(small.convert("HSV"), int).reshape(-1, 3).T
        # Weighted by saturation, since a grey pixel's hue means nothing.
        hues = np.bincount(hue * _HUES // 256, saturation / 255, _HUES) / len(hue)
        return np.concatenate([shapes, 3 * np.sqrt(hues)], dtype=np.float32)


@dataclass(frozen=True)
class Edges(Extractor):
    """The lecture's first attempt: how much Canny edge and Harris corner each cell holds."""

    kind: ClassVar = "edges"

    def __post_init__(self) -> None:
        self._check_size(self.size, 2 * _CELLS)

    def evidence(self, image: Image.Image, direction: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return ((self(image) - mean) * direction).reshape(2, _CELLS, _CELLS).sum(axis=0)

    def __call__(self, image: Image.Image) -> np.ndarray:
        from skimage.feature import canny, corner_harris

        cell = round(self.size / _CELLS)
        grey = np.asarray(squashed(image, cell * _CELLS, cell * _CELLS).convert("L")) / 255
        corners = np.maximum(corner_harris(np.pad(grey, 4, "edge"))[4:-4, 4:-4], 0) ** 0.25
        maps = np.stack([canny(grey, mode="nearest"), corners])
        return maps.reshape(2, _CELLS, cell, _CELLS, cell).mean(axis=(2, 4), dtype="f").ravel()
