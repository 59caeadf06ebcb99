"""The classifier at the end of a model: from transformed rows to a score for each class.

A head scores, stores and exports itself. `HEADS` names the kind that each classifier makes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from firstsight.errors import FirstsightError, check_choice
from firstsight.linear.problem import scores
from firstsight.neighbors.exact import METRICS, ExactIndex
from firstsight.neighbors.packed import Neighbors
from firstsight.neighbors.searches import SEARCHES, Index
from firstsight.neighbors.votes import DINO_TEMPERATURE, VOTES, vote_weights
from firstsight.targets.answers import Truth
from firstsight.targets.calibration import Calibration
from firstsight.targets.objectives import Objective
from firstsight.transforms.affine import Affine
from firstsight.utils.arrays import fixed_sample, unit_rows
from firstsight.utils.container import FLOATS, Contents, require
from firstsight.utils.onnx_graph import DOUBLE, FLOAT, Graph

_LARGEST_ROWS_BYTES = 1_600_000_000  # an ONNX file holds 2 GB in all
_OTHER_ROWS = 1000


@dataclass(frozen=True)
class Head(ABC):
    classifier: str

    @abstractmethod
    def scores(self, rows: np.ndarray) -> np.ndarray: ...

    def nearest(self, rows: np.ndarray, count: int) -> Neighbors | None:
        """The training rows that decide each answer, if any do."""
        return None

    @abstractmethod
    def template(
        self, row: np.ndarray, output: int, objective: Objective, truth: Truth
    ) -> np.ndarray:
        """The direction that sets a class apart from the others, near this row."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Its part of the model file: arrays, and values for the header."""

    @classmethod
    @abstractmethod
    def restored(cls, file: Contents, width: int, objective: Objective, truth: Truth) -> Self: ...

    @abstractmethod
    def onnx(self, graph: Graph, row: str) -> str:
        """As `scores`, for one row."""


@dataclass(frozen=True)
class LinearHead(Head):
    coef: np.ndarray
    intercept: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return scores(rows, self.coef, self.intercept)

    def template(
        self, row: np.ndarray, output: int, objective: Objective, truth: Truth
    ) -> np.ndarray:
        return objective.contrast(truth, output) @ self.coef

    def scaled(self, calibration: Calibration, share: float) -> Self:
        """A head whose scores are that share of this one's calibrated outputs."""
        coef = share * np.reshape(calibration.slopes, (-1, 1)) * self.coef
        return replace(self, coef=coef, intercept=share * calibration(self.intercept[None])[0])

    def stored(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def restored(cls, file: Contents, width: int, objective: Objective, truth: Truth) -> Self:
        count = objective.width
        coef = file.array("coef", FLOATS, count, width)
        return cls(file["classifier"], coef, file.array("intercept", FLOATS, count))

    def onnx(self, graph: Graph, row: str) -> str:
        return graph.op("Add", graph.op("MatMul", row, self.coef.T), self.intercept)


@dataclass(frozen=True)
class NeighborHead(Head):
    rows: np.ndarray
    truth: Truth
    objective: Objective
    k: int
    metric: str
    vote: str
    search: str

    @cached_property
    def index(self) -> Index:
        return SEARCHES[self.search](self.rows, self.metric)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        found = self.index.search(rows, self.k)
        weights = vote_weights(self.vote, found, self.metric, rows, self.rows)
        return self.objective.vote(weights, self.truth[found.rows])

    def nearest(self, rows: np.ndarray, count: int) -> Neighbors:
        return self.index.search(rows, min(count, len(self.rows)))

    def template(
        self, row: np.ndarray, output: int, objective: Objective, truth: Truth
    ) -> np.ndarray:
        """The class's k rows that are nearest, less the other rows' mean."""
        positive = objective.is_positive(truth, output)
        own = np.flatnonzero(positive.values)
        others = np.flatnonzero(positive.is_known & ~positive.values)
        found = ExactIndex(self.rows[own], self.metric).search(row[None], min(self.k, len(own)))
        rest = self.rows[others[fixed_sample(len(others), _OTHER_ROWS)]]
        return self.rows[own[found.rows[0]]].mean(axis=0) - rest.mean(axis=0)

    def stored(self) -> dict[str, Any]:
        names = "classifier", "rows", "k", "metric", "vote", "search"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def restored(cls, file: Contents, width: int, objective: Objective, truth: Truth) -> Self:
        rows = file.array("rows", ("uint8", *FLOATS), len(truth), width)
        k = file["k"]
        require(type(k) is int and 1 <= k <= len(rows), "its k is wrong")
        for name, choices in (("metric", METRICS), ("vote", VOTES), ("search", SEARCHES)):
            check_choice(f"the {name}", file[name], choices)
        return cls("knn", rows, truth, objective, k, file["metric"], file["vote"], file["search"])

    def onnx(self, graph: Graph, row: str) -> str:
        if self.search == "approximate":
            raise FirstsightError(
                "Approximate search cannot be exported. Train with --search exact."
            )
        if self.rows.nbytes > _LARGEST_ROWS_BYTES:
            raise FirstsightError("This k-NN model's rows are too many for ONNX. Try --reduce.")
        is_soft = (self.metric, self.vote) == ("cosine", "dino")
        shares, nearest = (self._onnx_soft_vote if is_soft else self._onnx_exact_vote)(graph, row)
        weights = graph.op("Reshape", shares, [1, -1])
        return self.objective.onnx_vote(graph, weights, self.truth, nearest)

    def _onnx_soft_vote(self, graph: Graph, row: str) -> tuple[str, str]:
        """The last neighbour weighs least, so a near tie matters little, and float32 will do."""
        op = graph.op
        unit = op("Div", row, op("Max", op("ReduceL2", row, [-1]), 1e-30))
        far = op("Reshape", op("MatMul", unit, graph.coarse(-unit_rows(self.rows).T)), [-1])
        far, nearest = graph.top_k(far, self.k)
        return op("Softmax", op("Div", far, -DINO_TEMPERATURE)), nearest

    def _onnx_exact_vote(self, graph: Graph, row: str) -> tuple[str, str]:
        op = graph.op

        def unit(vectors: str) -> str:
            return op("Div", vectors, op("Max", op("ReduceL2", vectors, [-1]), tiny))

        # In float64, as the search itself is, or near ties would fall the other way.
        rows, query, tiny = (op("Cast", value, to=DOUBLE) for value in (self.rows, row, 1e-30))
        gaps = (
            op("Sub", unit(rows), unit(query))
            if self.metric == "cosine"
            else op("Sub", rows, query)
        )
        sums = op("ReduceL1" if self.metric == "l1" else "ReduceSumSquare", gaps, [1], keepdims=0)
        sums, nearest = graph.top_k(sums, self.k)
        distances = op("Cast", op("Sqrt", sums) if self.metric == "l2" else sums, to=FLOAT)
        if self.vote == "uniform":
            weights = graph.constant(np.ones(self.k))
        elif self.vote == "distance":  # an exact match outweighs the rest
            weights = op("Reciprocal", op("Max", distances, 1e-30))
        else:
            products = op("Mul", unit(op("Gather", rows, nearest)), unit(query))
            cosines = op("Cast", op("ReduceSum", products, [1], keepdims=0), to=FLOAT)
            weights = op("Softmax", op("Div", cosines, DINO_TEMPERATURE))
        return op("Div", weights, op("ReduceSum", weights)), nearest


@dataclass(frozen=True)
class Voter:
    """A k-NN that sees some columns of the rows, through a projection of its own."""

    first_column: int
    projection: np.ndarray
    neighbors: NeighborHead
    weights: np.ndarray  # of its scores, for each class

    @property
    def _columns(self) -> slice:
        return slice(self.first_column, self.first_column + len(self.projection))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        projected = Affine(matrix=self.projection)(rows[:, self._columns])
        return self.weights * self.neighbors.scores(projected)

    def stored(self) -> dict[str, Any]:
        names = "first_column", "projection", "weights"
        return self.neighbors.stored() | {name: getattr(self, name) for name in names}

    @classmethod
    def restored(cls, file: Contents, width: int, objective: Objective, truth: Truth) -> Self:
        first = file["first_column"]
        projection = file.array("projection", FLOATS, None, None)
        require(type(first) is int and 0 <= first <= width - len(projection), "a voter is wrong")
        neighbors = NeighborHead.restored(file, projection.shape[1], objective, truth)
        return cls(first, projection, neighbors, file.array("weights", FLOATS, objective.width))

    def onnx(self, graph: Graph, row: str) -> str:
        own = graph.op("Slice", row, [self._columns.start], [self._columns.stop], [1])
        votes = self.neighbors.onnx(graph, graph.op("MatMul", own, graph.coarse(self.projection)))
        return graph.op("Mul", votes, self.weights)


@dataclass(frozen=True)
class AverageHead(LinearHead):
    """scores = the linear model's + the voters'

    A vote has no useful slope, so the template is the linear model's alone.
    """

    voters: tuple[Voter, ...] = ()

    def scores(self, rows: np.ndarray) -> np.ndarray:
        total = super().scores(rows)
        for voter in self.voters:
            total += voter.scores(rows)
        return total

    def scaled(self, calibration: Calibration, share: float) -> Self:
        factors = share * calibration.slopes
        voters = tuple(replace(one, weights=factors * one.weights) for one in self.voters)
        return replace(super().scaled(calibration, share), voters=voters)

    def stored(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("classifier", "coef", "intercept")}
        for number, voter in enumerate(self.voters):
            parts |= {f"voter.{number}.{name}": part for name, part in voter.stored().items()}
        return parts

    @classmethod
    def restored(cls, file: Contents, width: int, objective: Objective, truth: Truth) -> Self:
        voters = list[Voter]()
        while own := file.under(f"voter.{len(voters)}."):
            voters.append(Voter.restored(own, width, objective, truth))
        return replace(super().restored(file, width, objective, truth), voters=tuple(voters))

    def onnx(self, graph: Graph, row: str) -> str:
        votes = [voter.onnx(graph, row) for voter in self.voters]
        return graph.op("Sum", super().onnx(graph, row), *votes)


HEADS: dict[str, type[Head]] = {
    "knn": NeighborHead,
    "svm": LinearHead,
    "softmax": LinearHead,
    "ridge": LinearHead,
    "average": AverageHead,
}
