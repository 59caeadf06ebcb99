"""A target says what is predicted. The splits, the search, the model and the export ask it.

    a head's scores  ->  calibration  ->  logits  ->  probabilities
                                            + decision  ->  the answer

The decision is kept apart from the probabilities, so that it can be moved without fitting again,
and so that a confidence stays the true chance of being right.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.linear.weights import ClassWeight
from firstsight.targets.calibration import Calibration
from firstsight.targets.scored_rows import ScoredRows
from firstsight.utils.onnx_graph import Graph


@dataclass(frozen=True)
class Scores(ABC):
    """What `run.test` holds and `evaluate --json` prints. docs/files.md explains each field."""

    method: str
    count: int
    groups: int

    @property
    @abstractmethod
    def figure(self) -> float | None:
        """The one number that stands for them, from 0 to 1."""

    @property
    @abstractmethod
    def headline(self) -> str: ...

    @property
    @abstractmethod
    def can_doubt_labels(self) -> bool: ...

    @abstractmethod
    def check(self) -> None:
        """Warns of a model that has learned nothing."""


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """`truth` is labels as `encode` gives them. -1 in it is a label that is not known."""

    kind: ClassVar[str]
    reads: ClassVar[str] = "classes"  # the --target by which its labels are read
    sureness: ClassVar[str] = "confidence"  # what the number beside an answer is
    losses: ClassVar[dict[str, str]]  # by classifier, the linear solver's loss

    classes: list[Any]
    weights: np.ndarray  # what a mistake on each class costs
    calibration: Calibration
    decision: np.ndarray  # added to the logits before the answer is chosen
    min_recall: dict[str, float] = field(default_factory=dict)  # what the decision was set to reach

    def after_weighted_fit(self) -> Self:
        """For a head that was fitted with the weights, whose scores favour the costly classes."""
        return replace(self, calibration=Calibration(1.0, -np.log(self.weights)))

    def label_from(self, text: str) -> Any:
        """From a label as run.json and predictions.csv hold it."""
        return text

    def for_logits(self) -> Self:
        """For scores that are calibrated already."""
        return replace(self, calibration=Calibration(1.0, np.zeros(len(self.classes))))

    @abstractmethod
    def weights_for(self, sizes: np.ndarray, total: int, wanted: ClassWeight) -> np.ndarray:
        """`sizes` counts each class or tag among `total` images."""

    @abstractmethod
    def encode(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def strata(self, truth: np.ndarray) -> np.ndarray:
        """What a split shares out in proportion."""

    @abstractmethod
    def row_weights(self, truth: np.ndarray) -> np.ndarray:
        """What each row counts for when candidates are compared."""

    @abstractmethod
    def vote(self, weights: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """k-NN's scores, from each query's neighbours' weights and labels."""

    @abstractmethod
    def is_named(self, truth: np.ndarray, place: int) -> np.ndarray:
        """For each row, 1 if its label names that class or tag, 0 if not, and -1 if unknown."""

    @abstractmethod
    def shortfalls(self, logits: np.ndarray, place: int) -> np.ndarray:
        """How far its logit must rise for each row's answer to name it. Below 0, it does."""

    @abstractmethod
    def contrast(self, coef: np.ndarray, place: int, truth: np.ndarray) -> np.ndarray:
        """From a linear head's weights, the direction that speaks for one class or tag."""

    @abstractmethod
    def log_loss(self, logits: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean over the rows, and its gradient in the logits."""

    @abstractmethod
    def decided(self, logits: np.ndarray, truth: np.ndarray) -> Self:
        """With the decision that suits its weights and these held-out rows."""

    @abstractmethod
    def named(self, answers: np.ndarray) -> list[Any]:
        """What `decide` gave, as labels."""

    @abstractmethod
    def calibrated(self, scores: np.ndarray, truth: np.ndarray) -> tuple[Self, float]:
        """With its calibration and its decision fitted to held-out rows, and their log loss."""

    @abstractmethod
    def probabilities(self, scores: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def decide(self, scores: np.ndarray) -> np.ndarray:
        """The answers, in the form of `truth`."""

    @abstractmethod
    def described(self, scores: np.ndarray, top: int) -> Iterator[dict[str, Any]]:
        """The answers, as `predict --json` gives them."""

    @abstractmethod
    def scored(self, rows: np.ndarray, scores: np.ndarray, truth: np.ndarray) -> ScoredRows: ...

    @abstractmethod
    def scores_of(
        self, scored: ScoredRows, values: np.ndarray, groups: np.ndarray, method: str
    ) -> Scores:
        """`scored.rows` index the labels' values and the groups."""

    @abstractmethod
    def onnx_vote(self, graph: Graph, shares: str, truth: str) -> str:
        """As `vote`, for one query whose weights sum to 1."""

    @abstractmethod
    def onnx_probabilities(self, graph: Graph, logits: str) -> str: ...

    @abstractmethod
    def onnx_answer(self, graph: Graph, logits: str) -> str:
        """As `decide`, from logits that hold the decision."""
