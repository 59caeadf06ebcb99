"""The good patches that a detector keeps, and how far an image's patches are from them.

a map            = for each patch, a mix of its squared distances to the nearest in each view
an image's score = the mean, over the maps, of the worst patches of the worst window
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstsight.features.transformer.patches import windows
from firstsight.neighbors.exact import ExactIndex
from firstsight.utils.container import FLOATS, Contents, require
from firstsight.utils.onnx_graph import FLOAT, UINT8, Graph

WORST_PATCHES = 3


@dataclass(frozen=True, eq=False)
class Memory:
    patches: np.ndarray  # (N, views, width) bytes
    mixes: np.ndarray  # (views, maps)
    images: np.ndarray  # the training image that each came from
    places: np.ndarray  # (N, 2): its centre there, down and across, from 0 to 1

    def search(
        self, codes: np.ndarray, is_passed_over: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The maps, (rows, columns, maps), and the nearest patches, (rows, columns, views).

        `is_passed_over` marks training images whose patches may not be used.
        """
        queries = codes.reshape(-1, *codes.shape[2:])
        apart: tuple[np.ndarray, ...] = ()
        if is_passed_over is not None:
            apart = is_passed_over[self.images].astype(int), np.ones(len(queries), int)
        found = [
            index.search(np.ascontiguousarray(queries[:, view]), 1, *apart)
            for view, index in enumerate(self.indexes)
        ]
        maps = np.hstack([near.distances for near in found]) ** 2 @ self.mixes
        nearest = np.hstack([near.rows for near in found])
        return maps.reshape(*codes.shape[:2], -1), nearest.reshape(codes.shape[:3])

    def onnx_score(self, graph: Graph, codes: str, window_counts: tuple[int, int]) -> str:
        """From (views, rows, columns, width). The products are exact, in whole numbers."""
        op, squares = graph.op, []
        for view, patches in enumerate(self.patches.swapaxes(0, 1)):
            theirs = (patches.T.astype(np.int16) - 128).astype(np.int8)
            own = op("Gather", codes, view)
            products = op(
                "Cast", graph.product_of_bytes(op("Cast", own, to=UINT8), theirs), to=FLOAT
            )
            lengths = np.square(patches, dtype=float).sum(axis=1) - patches.shape[1] * 128**2
            # |x - m|² = |x - 128|² - 2 x.(m - 128) + |m|² - width * 128²
            nearest = op("ReduceMin", op("Add", op("Mul", products, -2.0), lengths), [2])
            squares.append(op("Add", nearest, op("ReduceSumSquare", op("Sub", own, 128.0), [2])))
        maps = op("MatMul", op("Concat", *squares, axis=2), self.mixes)
        scores = []
        for window in graph.windows(maps, (0, 1), window_counts):
            negated = op("Neg", op("Transpose", op("Reshape", window, [-1, self.mixes.shape[1]])))
            scores.append(op("Neg", op("ReduceMean", graph.top_k(negated, WORST_PATCHES)[0])))
        return op("Reshape", op("Max", *scores, 1e-6), [1])

    def stored(self) -> dict[str, np.ndarray]:
        arrays = self.patches, self.mixes, self.images, self.places
        return dict(zip(("patches", "mixes", "patch_images", "places"), arrays, strict=True))

    @classmethod
    def restored(cls, file: Contents, views: int, image_count: int) -> "Memory":
        patches = file.array("patches", ("uint8",), None, views, None)
        images = file.array("patch_images", ("int32",), len(patches))
        require(images.min() >= 0 and images.max() < image_count, "a patch's image is wrong")
        mixes = file.array("mixes", FLOATS, views, None)
        return cls(patches, mixes, images, file.array("places", FLOATS, len(patches), 2))

    def take(self, rows: np.ndarray) -> "Memory":
        return Memory(self.patches[rows], self.mixes, self.images[rows], self.places[rows])

    @cached_property
    def indexes(self) -> list[ExactIndex]:
        views = self.patches.swapaxes(0, 1)
        return [ExactIndex(np.ascontiguousarray(view), "l2") for view in views]

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if name != "indexes"}


def worst_of_each(maps: np.ndarray) -> np.ndarray:
    """For each map, the mean of its worst patches, in the image's worst window."""
    parts = (maps[window].reshape(-1, maps.shape[2]) for window in windows(*maps.shape[:2]))
    return max((np.sort(part, axis=0)[-WORST_PATCHES:].mean(axis=0) for part in parts), key=sum)


def image_score(maps: np.ndarray) -> float:
    return max(1e-6, float(worst_of_each(maps).mean()))
