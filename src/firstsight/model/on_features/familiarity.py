"""How far an image is from the training images, and how far is too far."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from firstsight.errors import check_choice
from firstsight.neighbors.exact import METRICS, ExactIndex
from firstsight.neighbors.packed import Neighbors
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import fixed_sample, unit_rows
from firstsight.utils.container import FLOATS, Contents, require
from firstsight.utils.onnx_graph import FLOAT, Graph
from firstsight.utils.statistics import upper_limit

UNFAMILIAR_SHARE = 0.05
_GROUPS_IN_CENTRE, _MOST_GROUPS, _FOLDS = 10, 4000, 5
_LARGEST_EXPORTED_SKETCH = 50_000_000  # values


@dataclass(frozen=True)
class Sketch:
    """The training rows, roughly, in a space of their own.

    Whitening draws the rows that it was fitted on together, and the more so the fewer they are. So
    this space uses no labels, and a new image is as far from the training rows as they are apart.
    """

    transform: Affine
    rows: np.ndarray
    metric: str

    def nearest(self, X: np.ndarray, count: int) -> Neighbors:
        return self.index.search(self.transform(X), min(count, len(self.rows)))

    @cached_property
    def index(self) -> ExactIndex:
        return ExactIndex(self.rows, self.metric)

    def stored(self) -> dict[str, Any]:
        parts = vars(self.transform) | {"rows": self.rows, "metric": self.metric}
        return {f"sketch_{name}": part for name, part in parts.items()}

    @classmethod
    def restored(cls, file: Contents, width: int) -> "Sketch":
        own = file.under("sketch_")
        transform = Affine.restored(own, width)
        check_choice("the metric", own["metric"], METRICS)
        rows = own.array("rows", ("uint8", "float16", *FLOATS), None, transform.width_for(width))
        return cls(transform, rows, own["metric"])

    def onnx_distance(self, graph: Graph, features: str) -> str:
        """To the nearest row."""
        op, query = graph.op, self.transform.onnx(graph, features)
        if self.metric == "cosine":
            cosines = op(
                "MatMul", op("LpNormalization", query), graph.coarse(unit_rows(self.rows).T)
            )
            return op("Sub", 1.0, op("ReduceMax", cosines, [1], keepdims=0))
        gaps = op("Sub", op("Cast", self.rows, to=FLOAT), query)
        distances = op("ReduceL1" if self.metric == "l1" else "ReduceL2", gaps, [1], keepdims=0)
        return op("ReduceMin", distances, [0])


@dataclass(frozen=True)
class Familiarity:
    sketch: Sketch  # of each training image, or of the centres of clusters of them
    limit: float | None  # the distance that 5% of new images exceed, if any could be held out

    def is_unfamiliar(self, X: np.ndarray) -> np.ndarray:
        if self.limit is None:
            return np.zeros(len(X), bool)
        return self.sketch.nearest(X, 1).distances[:, 0] > self.limit

    def with_centres(self, groups: np.ndarray | None) -> "Familiarity":
        """Pixels can be worked out from a sketch of them, but not from means of unrelated ones."""
        rows = self.sketch.rows
        _, first = np.unique(np.arange(len(rows)) if groups is None else groups, return_index=True)
        points = rows[first[fixed_sample(len(first), _MOST_GROUPS)]].astype(np.float32)
        sketch = Sketch(self.sketch.transform, _centres(points), "l2")
        if self.limit is None or len(points) < 2:
            return Familiarity(sketch, None)
        fold_of = np.arange(len(points)) % _FOLDS
        found = [
            ExactIndex(_centres(points[fold_of != n]), "l2").search(points[fold_of == n], 1)
            for n in np.unique(fold_of)
        ]
        distances = np.concatenate([near.distances[:, 0] for near in found])
        return Familiarity(sketch, upper_limit(distances, len(points), UNFAMILIAR_SHARE))

    def stored(self) -> dict[str, Any]:
        return self.sketch.stored() | {"unknown_beyond": self.limit}

    @classmethod
    def restored(cls, file: Contents, width: int) -> "Familiarity":
        require(isinstance(file["unknown_beyond"], float | None), "its threshold is wrong")
        return cls(Sketch.restored(file, width), file["unknown_beyond"])

    def onnx(self, graph: Graph, features: str) -> dict[str, str]:
        if self.limit is None or self.sketch.rows.size > _LARGEST_EXPORTED_SKETCH:
            return {}
        distance = self.sketch.onnx_distance(graph, features)
        return {"unknown": graph.op("Div", distance, max(self.limit, 1e-30))}


def _centres(points: np.ndarray) -> np.ndarray:
    """The means of the leaves of a tree that halves the points along their widest axis."""
    if len(points) < 2 * _GROUPS_IN_CENTRE:
        return points.mean(axis=0, keepdims=True)
    centred = points - points.mean(axis=0)
    places = centred @ centred[np.einsum("nd,nd->n", centred, centred).argmax()]
    for _ in range(3):
        places = centred @ (places / (np.abs(places).max() or 1) @ centred)
    halves = np.array_split(np.argsort(places, kind="stable"), 2)
    return np.vstack([_centres(points[half]) for half in halves])
