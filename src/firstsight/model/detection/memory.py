"""The good patches that a detector keeps, and how far an image's patches are from them.

a patch's distance = mean over layers of  |patch - its nearest good one|² / the layer's scale
an image's score   = the mean distance of its worst patches, in its worst window
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstsight.features.transformer.patches import windows
from firstsight.neighbors.exact import ExactIndex
from firstsight.utils.container import FLOATS, Contents, require
from firstsight.utils.onnx_graph import FLOAT, Graph

WORST_PATCHES = 3


@dataclass(frozen=True, eq=False)
class Memory:
    patches: np.ndarray  # (N, layers, width) bytes
    scales: np.ndarray  # for each layer, a good patch's usual squared distance
    images: np.ndarray  # the training image that each came from
    places: np.ndarray  # (N, 2): its centre there, down and across, from 0 to 1

    def search(
        self, grid: np.ndarray, groups: np.ndarray | None = None, own: int = -1
    ) -> tuple[np.ndarray, np.ndarray]:
        """(rows, columns, layers) twice: scaled squared distances, and the nearest patches.

        With the `groups` of the training images, patches of the group `own` are passed over.
        """
        queries = grid.reshape(-1, *grid.shape[2:])
        apart = () if groups is None else (groups[self.images], np.full(len(queries), own))
        found = [
            index.search(np.ascontiguousarray(queries[:, layer]), 1, *apart)
            for layer, index in enumerate(self._indexes)
        ]
        distances = np.hstack([near.distances for near in found]) ** 2 / self.scales
        nearest = np.hstack([near.rows for near in found])
        return distances.reshape(grid.shape[:3]), nearest.reshape(grid.shape[:3])

    def distances(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each patch, its distance, and its nearest in the layer where it is farthest."""
        by_layer, nearest = self.search(grid)
        worst = by_layer.argmax(axis=2)[..., None]
        return by_layer.mean(axis=2), np.take_along_axis(nearest, worst, 2)[..., 0]

    def onnx_score(self, graph: Graph, codes: str) -> str:
        """Of one window, from (layers, patches, width)."""
        op = graph.op
        theirs = (self.patches.transpose(1, 2, 0).astype(np.int16) - 128).astype(np.int8)
        products = op("MatMul", op("Mul", codes, -2.0), op("Cast", theirs, to=FLOAT))
        lengths = np.square(theirs, dtype=float).sum(axis=1, keepdims=True)
        nearest = op("ReduceMin", op("Add", products, lengths), [2], keepdims=0)
        squared = op("Add", nearest, op("ReduceSumSquare", codes, [2], keepdims=0))
        negated = op("ReduceMean", op("Div", squared, -self.scales[:, None]), [0], keepdims=0)
        return op("Max", op("Neg", op("ReduceMean", graph.top_k(negated, WORST_PATCHES)[0])), 1e-6)

    def stored(self) -> dict[str, np.ndarray]:
        arrays = self.patches, self.scales, self.images, self.places
        return dict(zip(("patches", "scales", "patch_images", "places"), arrays, strict=True))

    @classmethod
    def restored(cls, file: Contents, layers: int, image_count: int) -> "Memory":
        patches = file.array("patches", ("uint8",), None, layers, None)
        images = file.array("patch_images", ("int32",), len(patches))
        require(images.min() >= 0 and images.max() < image_count, "a patch's image is wrong")
        scales = file.array("scales", FLOATS, layers)
        return cls(patches, scales, images, file.array("places", FLOATS, len(patches), 2))

    def take(self, rows: np.ndarray) -> "Memory":
        return Memory(self.patches[rows], self.scales, self.images[rows], self.places[rows])

    @cached_property
    def _indexes(self) -> list[ExactIndex]:
        return [
            ExactIndex(np.ascontiguousarray(layer), "l2") for layer in self.patches.swapaxes(0, 1)
        ]

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


def image_score(distances: np.ndarray) -> float:
    """From (rows, columns)."""
    parts = (distances[window].ravel() for window in windows(*distances.shape))
    return max(1e-6, *(float(np.sort(part)[-WORST_PATCHES:].mean()) for part in parts))
