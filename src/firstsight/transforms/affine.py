"""The one form that every fitted transform takes."""

from dataclasses import dataclass

import numpy as np

from firstsight.utils.container import FLOATS, Contents
from firstsight.utils.onnx_graph import FLOAT, Graph
from firstsight.utils.scratch import filled, taken


@dataclass(frozen=True)
class Affine:
    """(x - mean) * gains @ matrix, where any part may be absent. With none, bytes stay bytes."""

    mean: np.ndarray | None = None
    gains: np.ndarray | None = None
    matrix: np.ndarray | None = None

    @property
    def is_identity(self) -> bool:
        return self.mean is None and self.gains is None and self.matrix is None

    def width_for(self, width: int) -> int:
        return width if self.matrix is None else self.matrix.shape[1]

    def __call__(self, X: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """X, or only those rows of it, transformed."""
        if self.is_identity:
            return X if rows is None else taken(X, rows)
        rows = np.arange(len(X)) if rows is None else rows
        shape = len(rows), self.width_for(X.shape[1])
        return filled(shape, np.float32, lambda block: self._apply(X[rows[block]]), X.shape[1])

    @classmethod
    def restored(cls, file: Contents, width: int) -> "Affine":
        mean, gains = (file.optional(name, FLOATS, width) for name in ("mean", "gains"))
        return cls(mean, gains, file.optional("matrix", (*FLOATS, "int8"), width, None))

    def onnx(self, graph: Graph, x: str) -> str:
        for kind, operand in (("Sub", self.mean), ("Mul", self.gains), ("MatMul", self.matrix)):
            if operand is not None:  # a random projection is kept in bytes
                x = graph.op(kind, x, graph.op("Cast", operand, to=FLOAT))
        return x

    def _apply(self, part: np.ndarray) -> np.ndarray:
        part = part if self.mean is None else part - self.mean
        part = part if self.gains is None else part * self.gains
        return part if self.matrix is None else part.astype(np.float32, copy=False) @ self.matrix

    def pulled_back(self, weights: np.ndarray) -> np.ndarray:
        """Weights on the transformed rows, as weights on x - mean."""
        weights = weights if self.matrix is None else weights @ self.matrix.T
        return weights if self.gains is None else weights * self.gains

    def then(self, matrix: np.ndarray) -> "Affine":
        combined = matrix if self.matrix is None else self.matrix @ matrix
        return Affine(self.mean, self.gains, np.ascontiguousarray(combined, np.float32))
