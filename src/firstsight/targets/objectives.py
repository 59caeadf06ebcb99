"""How a head learns a target's labels: the loss, the neighbours' vote, and the calibration."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from firstsight.neighbors.votes import shares, tag_votes
from firstsight.targets.answers import Truth
from firstsight.targets.calibration import Calibration, fit_sigmoids, fit_temperature, sigmoid
from firstsight.utils.arrays import blocks, fixed_sample
from firstsight.utils.container import Contents, require
from firstsight.utils.onnx_graph import FLOAT, INT64, Graph
from firstsight.utils.scratch import filled

# A class or a tag with no vote is unlikely, and not impossible.
_CLASS_VOTE_FLOOR, _TAG_VOTE_FLOOR = 0.01, 0.02
_ROUNDS_WITH_OFFSETS = 4
_SAMPLE_SCORES = 1 << 19
_CACHED_VALUES = 1 << 16


@dataclass(frozen=True)
class Objective(ABC):
    solver_losses: ClassVar[dict[str, str]]  # for each linear classifier that can learn it
    has_order: ClassVar[bool] = False  # whether some wrong answers are nearer than others

    width: int  # the number of outputs

    @abstractmethod
    def loss(
        self, outputs: np.ndarray, truth: Truth, smoothing: float = 0
    ) -> tuple[float, np.ndarray]:
        """The mean over the rows, and its gradient. Label smoothing changes only the gradient."""

    @abstractmethod
    def calibrate(
        self, scores: np.ndarray, truth: Truth, offsets: np.ndarray | None = None
    ) -> tuple[Calibration, float]:
        """Fitted to held-out rows, and their loss after it. `offsets` undo a weighted fit."""

    @abstractmethod
    def vote(self, weights: np.ndarray, neighbours: Truth) -> np.ndarray:
        """k-NN's scores. Both arguments have a row for each query, and a column a neighbour."""

    @abstractmethod
    def onnx_vote(self, graph: Graph, weights: str, truth: Truth, nearest: str) -> str:
        """As `vote`, for one query whose weights sum to 1. `nearest` are places in `truth`."""

    @abstractmethod
    def subtract_label_effects(self, rows: np.ndarray, truth: Truth) -> np.ndarray:
        """Subtracts from centred rows, in place, what their labels explain, and returns it."""

    @abstractmethod
    def discriminants(self, rows: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
        """The weights and intercepts of linear discriminant analysis, on whitened rows."""

    @abstractmethod
    def ridge_targets(self, truth: Truth) -> np.ndarray:
        """The columns that a ridge is fitted to."""

    def from_ridge(self, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ridge's weights and intercepts, as those of a head with a score for each output."""
        return coef, intercept

    @property
    def linear_classifiers(self) -> list[str]:
        return [*self.solver_losses, *(["ridge"] if self.has_order else [])]

    @abstractmethod
    def is_positive(self, truth: Truth, output: int) -> Truth:
        """For each row, whether its label is one that this output should be high for."""

    @abstractmethod
    def restored_truth(self, file: Contents, name: str, count: int) -> Truth:
        """From a file that holds its codes."""

    def log_prior(self, truth: Truth) -> np.ndarray:
        """Offsets that `calibrate` should not scale. Zeros if it fits its own."""
        return np.zeros(self.width)

    def contrast(self, truth: Truth, output: int) -> np.ndarray:
        """The mix of the outputs that sets one of them apart, for a heat map."""
        return (np.arange(self.width) == output).astype(float)


@dataclass(frozen=True)
class Softmax(Objective):
    """One class for each row. A truth's values are places among the classes."""

    solver_losses: ClassVar = {"svm": "hinge", "softmax": "cross-entropy"}

    def loss(
        self, outputs: np.ndarray, truth: Truth, smoothing: float = 0
    ) -> tuple[float, np.ndarray]:
        errors = softmax(outputs)
        own = np.arange(len(truth)), truth.values
        loss = -np.log(np.maximum(errors[own], 1e-300)) @ truth.is_known
        errors[own] -= 1 - smoothing
        errors -= smoothing / self.width
        return float(loss / len(truth)), errors * truth.is_known[:, None] / len(truth)

    def calibrate(
        self, scores: np.ndarray, truth: Truth, offsets: np.ndarray | None = None
    ) -> tuple[Calibration, float]:
        calibration, loss = fit_temperature(scores, truth)
        if offsets is None or not offsets.any():
            return calibration, loss
        for _ in range(_ROUNDS_WITH_OFFSETS):
            calibration, loss = fit_temperature(scores + offsets / calibration.slopes, truth)
        return replace(calibration, offsets=offsets), loss

    def vote(self, weights: np.ndarray, neighbours: Truth) -> np.ndarray:
        """score = log(the class's share of the vote + a floor)"""
        labels = neighbours.values

        def block(part: slice) -> np.ndarray:
            # Only the classes that got a vote need a logarithm.
            scores = shares(weights[part], labels[part], self.width)
            voted = np.log(np.take_along_axis(scores, labels[part], 1) + _CLASS_VOTE_FLOOR)
            scores.fill(np.log(_CLASS_VOTE_FLOOR))
            np.put_along_axis(scores, labels[part], voted, 1)
            return scores

        return filled((len(labels), self.width), float, block)

    def onnx_vote(self, graph: Graph, weights: str, truth: Truth, nearest: str) -> str:
        op = graph.op
        voted = op(
            "OneHot",
            op("Cast", op("Gather", np.int32(truth.values), nearest), to=INT64),
            self.width,
            [0.0, 1.0],
        )
        return op("Log", op("Add", op("MatMul", weights, voted), _CLASS_VOTE_FLOOR))

    def subtract_label_effects(self, rows: np.ndarray, truth: Truth) -> np.ndarray:
        present, places = np.unique(truth.values, return_inverse=True)
        means = _class_means(rows, places, len(present)).astype(np.float32)
        for block in blocks(len(rows), rows.shape[1], _CACHED_VALUES):
            rows[block] -= means[places[block]]
        return means

    def discriminants(self, rows: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
        """score = -|x - the class's mean|² / 2, without the term that all classes share"""
        means = _class_means(rows, truth.values, self.width)
        return means, -np.square(means).sum(axis=1) / 2

    def ridge_targets(self, truth: Truth) -> np.ndarray:
        return truth.values[:, None] == np.arange(self.width)

    def is_positive(self, truth: Truth, output: int) -> Truth:
        # An image of a class that the model lacks is known not to be of this one.
        return Truth(truth.is_known & (truth.values == output), np.ones(len(truth), bool))

    def restored_truth(self, file: Contents, name: str, count: int) -> Truth:
        codes = file.array(name, ("int32", "int64"), count)
        require(codes.max() < self.width, "a label is wrong")
        return Truth.from_codes(codes)

    def log_prior(self, truth: Truth) -> np.ndarray:
        logs = np.log(np.bincount(truth.values[truth.is_known], minlength=self.width) + 0.5)
        return logs - logs.mean()

    def contrast(self, truth: Truth, output: int) -> np.ndarray:
        """The class, less the other classes, each in proportion to its size."""
        sizes = np.bincount(truth.values[truth.values != output], minlength=self.width)
        return super().contrast(truth, output) - sizes / sizes.sum()


@dataclass(frozen=True)
class Sigmoids(Objective):
    """A yes or no for each tag. A truth's values have a column of 1 and 0 for each."""

    solver_losses: ClassVar = {"softmax": "sigmoid"}

    def loss(
        self, outputs: np.ndarray, truth: Truth, smoothing: float = 0
    ) -> tuple[float, np.ndarray]:
        loss = np.sum(np.logaddexp(0, outputs) - truth.values * outputs, where=truth.is_known)
        errors = sigmoid(outputs) - (1 - smoothing) * truth.values - smoothing / 2
        return float(loss / len(truth)), truth.is_known * errors / len(truth)

    def calibrate(
        self, scores: np.ndarray, truth: Truth, offsets: np.ndarray | None = None
    ) -> tuple[Calibration, float]:
        sample = fixed_sample(len(truth), _SAMPLE_SCORES // self.width)
        calibration = fit_sigmoids(scores[sample], truth[sample])
        return calibration, self.loss(calibration(scores[sample]), truth[sample])[0]

    def vote(self, weights: np.ndarray, neighbours: Truth) -> np.ndarray:
        """score = log((the share for yes + a floor) / (the share for no + the floor))"""
        yes, known = tag_votes(weights, neighbours.codes)
        return np.log((yes + _TAG_VOTE_FLOOR) / (known - yes + _TAG_VOTE_FLOOR))

    def onnx_vote(self, graph: Graph, weights: str, truth: Truth, nearest: str) -> str:
        op = graph.op
        codes = op("Cast", op("Gather", np.int8(truth.codes), nearest), to=FLOAT)

        def share_of(code: float) -> str:
            voters = op("Cast", op("Equal", codes, code), to=FLOAT)
            return op("Add", op("MatMul", weights, voters), _TAG_VOTE_FLOOR)

        return op("Log", op("Div", share_of(1.0), share_of(0.0)))

    def subtract_label_effects(self, rows: np.ndarray, truth: Truth) -> np.ndarray:
        """What each tag adds to a row is found by least squares."""
        return subtract_effects(rows, _centred(truth))

    def discriminants(self, rows: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
        """Between a tag's rows and the others, that is ridge regression, rescaled."""
        return ridge_discriminants(rows, _centred(truth))

    def ridge_targets(self, truth: Truth) -> np.ndarray:
        return _centred(truth)

    def is_positive(self, truth: Truth, output: int) -> Truth:
        return Truth(truth.values[:, output] == 1, truth.is_known[:, output])

    def restored_truth(self, file: Contents, name: str, count: int) -> Truth:
        codes = file.array(name, ("int8",), count, self.width)
        require(codes.max() <= 1, "a label is wrong")
        return Truth.from_codes(codes)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Importing SciPy's would slow `predict`."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=float)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def subtract_effects(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Takes from centred rows, in place, their least-squares fit by centred columns."""
    gram = columns.T @ columns + np.eye(columns.shape[1], dtype="f")
    effects = np.linalg.solve(gram, columns.T @ rows)
    for block in blocks(len(rows), 1, 1024):
        rows[block] -= columns[block] @ effects
    return effects


def ridge_discriminants(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = rows - rows.mean(axis=0)
    coef = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1], dtype="f"), rows.T @ columns)
    spreads = np.sqrt(np.square(columns).mean(axis=0)) + 1e-6
    return (coef / spreads).T.astype(float), np.zeros(columns.shape[1])


def _class_means(rows: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    from scipy.sparse import csr_array

    members = np.ones(len(labels), rows.dtype), (labels, np.arange(len(labels)))
    counts = np.bincount(labels, minlength=class_count).clip(1)
    return csr_array(members, (class_count, len(labels))) @ rows / counts[:, None]


def _centred(truth: Truth) -> np.ndarray:
    """Each column less its mean, and 0 where it is unknown."""
    means = truth.values.sum(axis=0) / truth.is_known.sum(axis=0).clip(1)
    return np.where(truth.is_known, truth.values - means, 0).astype(np.float32)
