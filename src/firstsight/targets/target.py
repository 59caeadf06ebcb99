"""A target says what is predicted. Commands, the server and the report ask it, whatever its kind.

    a head's scores  ->  calibration  ->  outputs  ->  the decision  ->  the answer

The decision is kept apart from the outputs, so that it can be moved without fitting again.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from firstsight.errors import FirstsightError
from firstsight.targets.answers import Answers, Doubt, Truth
from firstsight.targets.calibration import Calibration
from firstsight.targets.objectives import Objective
from firstsight.utils.container import Contents
from firstsight.utils.onnx_graph import Graph
from firstsight.utils.statistics import interval

if TYPE_CHECKING:
    from firstsight.targets.classification import Classification

Prediction = dict[str, Any]  # a row of `predict --json`


@dataclass(frozen=True)
class Scores(ABC):
    """What `run.test` holds and `evaluate --json` prints. docs/files.md explains each field."""

    method: str
    count: int
    groups: int
    interval: list[float] | None  # of the figure

    @property
    @abstractmethod
    def figure(self) -> float | None:
        """The one number that stands for them."""

    @property
    def uncertainty(self) -> float:
        """The interval's width, as a share of the figure's whole range."""
        return self.interval[1] - self.interval[0] if self.interval else 0

    @property
    @abstractmethod
    def can_doubt_labels(self) -> bool:
        """A model that is little better than chance disagrees with good labels too."""

    @abstractmethod
    def check(self) -> None:
        """Warns of a model that has learned nothing."""


@dataclass(frozen=True, eq=False)
class Target(ABC):
    kind: ClassVar[str]  # its name in run.json and in the model file
    read_as: ClassVar[str]  # the --target by which its labels are read
    scores_type: ClassVar[type[Scores]]
    gives_confidence: ClassVar[bool] = False  # one probability stands for its whole answer

    classes: list[Any]  # the names that an answer can have

    # Labels.

    @abstractmethod
    def encode(self, labels: np.ndarray) -> Truth: ...

    @abstractmethod
    def decode(self, values: np.ndarray) -> list[Any]:
        """Decisions, or a truth's values, as labels."""

    def check_unit(self, unit: str) -> None:  # noqa: B027, as only numbers have one
        """Refuses labels that are in another unit than its own."""

    def parse(self, text: str) -> Any:
        """A label, from the text that run.json and predictions.csv hold."""
        return text

    @abstractmethod
    def strata(self, truth: Truth) -> np.ndarray:
        """For each row, a whole number that a split shares out in proportion."""

    # Fitting.

    @property
    @abstractmethod
    def objective(self) -> Objective: ...

    def row_weights(self, truth: Truth) -> np.ndarray:
        """What each row counts for when candidates are compared."""
        return np.ones(len(truth))

    def calibration_for(self, held_out: Answers) -> Calibration:
        return self.objective.calibrate(held_out.outputs, held_out.truth)[0]

    def fit_decision(self, held_out: Answers) -> Self:
        return self

    # Answering.

    @abstractmethod
    def decide(self, outputs: np.ndarray) -> np.ndarray: ...

    def answer(
        self, rows: np.ndarray, outputs: np.ndarray, truth: Truth, groups: np.ndarray
    ) -> Answers:
        return Answers(rows, outputs, self.decide(outputs), truth, groups)

    def decide_again(self, answers: Answers) -> Answers:
        return replace(answers, decisions=self.decide(answers.outputs))

    def pooled(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs of one subject, from those of its images."""
        return outputs.mean(axis=0)

    def pooled_frames(self, outputs: np.ndarray, is_scenery: np.ndarray) -> np.ndarray:
        """The outputs of a clip. Frames of scenery lack something that its other frames show."""
        return self.pooled(outputs[~is_scenery])

    def leading_output(self, outputs: np.ndarray) -> int:
        """Of one image's outputs, the one that its answer rests on most."""
        return 0

    def to_array(self, decisions: np.ndarray) -> np.ndarray:
        """As `model.predict` returns them."""
        return np.array(self.classes)[decisions]

    @abstractmethod
    def to_row(self, outputs: np.ndarray, top: int) -> Prediction:
        """One image's outputs, as `predict --json` prints them."""

    @abstractmethod
    def details(self, answers: Answers) -> dict[str, np.ndarray]:
        """By heading, the columns that stand beside the answers in predictions.csv."""

    # Judging.

    @abstractmethod
    def merits(self, answers: Answers) -> np.ndarray:
        """A number for each row. Their mean compares models, and is 1 for a perfect one."""

    @abstractmethod
    def cost(self, label: Any, answer: Any) -> float:
        """Of giving that answer to an image with that label. It is 0 for the right answer."""

    def are_alike(self, answer: Any, other: Any) -> bool:
        """Whether two answers are the same to a user."""
        return bool(answer == other)

    def is_mistake(self, label: Any, answer: Any) -> bool:
        return self.cost(label, answer) > 0

    @abstractmethod
    def score(self, answers: Answers, labels: np.ndarray, method: str) -> Scores:
        """`labels` follow the answers, and may name classes that the model lacks."""

    def estimate(self, merits: np.ndarray, groups: np.ndarray) -> tuple[float, list[float]]:
        """The figure that those merits come to, and its interval."""
        return float(merits.mean()), interval(merits, groups)

    def gain_in_words(self, gain: float) -> str:
        """A rise in the mean of the merits."""
        return f"{100 * gain:.1f} points"

    def missed_most(self, answers: Answers) -> list[Any]:
        """The classes that most need more images."""
        return []

    def doubts(self, answers: Answers) -> list[Doubt]:
        return []

    def as_classification(self, needed_for: str) -> "Classification":
        raise FirstsightError(
            f"{needed_for} needs classes or tags, and this model has {self.kind}."
        )

    # Saving.

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Its part of the model file: arrays, and values for the header."""

    @classmethod
    @abstractmethod
    def restored(cls, file: Contents) -> Self: ...

    @abstractmethod
    def onnx(self, graph: Graph, outputs: str) -> dict[str, str]:
        """By name, the tensors that an export gives."""
