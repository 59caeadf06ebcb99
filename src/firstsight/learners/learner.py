"""A learner turns training images into a model. It declares the flags that it takes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar, Self

import numpy as np

from firstsight.data.dataset import Dataset
from firstsight.errors import FirstsightError
from firstsight.labelled import LabelledImages
from firstsight.model.model import Model
from firstsight.record import Method
from firstsight.settings.groups import Splitting
from firstsight.settings.settings import Settings, as_flag, names_in
from firstsight.targets.answers import Answers


@dataclass(frozen=True)
class Learned:
    model: Model
    method: Method
    # The answers of models made in the same way, for training images that they did not see.
    held_out: Answers | None
    validated_by: str
    feature_flags: dict[str, Any]  # those that would choose the same features again
    # Answers that test it too: from whole searches where a test set is too small, or for a
    # detector's defects, by thresholds that were set on the others.
    nested: Answers | None = None
    # `nested` leaves out an earlier model's answers, as it had learned from the held-out images.
    nested_with_answers: Answers | None = None

    def out_of_fold(self, data: LabelledImages) -> tuple[np.ndarray, np.ndarray]:
        """Training rows, and their outputs from a fit that did not see them."""
        assert self.held_out
        return self.held_out.rows, self.held_out.outputs

    def tested(self, data: LabelledImages, answers: Answers) -> Method:
        """Its method, with anything that only the test can tell."""
        return self.method


@dataclass(frozen=True)
class Learner(ABC):
    """Its fields are its groups of settings, and `device` if it can use one."""

    name: ClassVar[str]  # as a message calls what it makes

    splitting: Splitting

    @classmethod
    def of(cls, settings: Settings, device: str) -> Self:
        values = {
            field.name: settings.group(field.type) if is_dataclass(field.type) else device  # type: ignore[arg-type]
            for field in fields(cls)
        }
        return cls(**values)  # type: ignore[arg-type]

    @classmethod
    def flags(cls) -> set[str]:
        groups = [field.type for field in fields(cls) if is_dataclass(field.type)]
        return names_in(groups) | {"device"} & {field.name for field in fields(cls)}

    def check_flags(self, given: set[str]) -> None:
        """Refuses those that would do nothing."""
        for name in sorted(given - self.flags()):
            raise FirstsightError(f"{as_flag(name)} does nothing for {self.name}. Leave it out.")

    @abstractmethod
    def prepare(self, dataset: Dataset) -> Dataset:
        """The labelled images that it will use. It refuses what it can before any is opened."""

    @abstractmethod
    def split(self, data: LabelledImages, earlier: list[str | None] | None) -> np.ndarray:
        """Every image's split. `earlier` gives the splits of an earlier run, to be kept."""

    @abstractmethod
    def fit(self, data: LabelledImages, may_nest: bool) -> Learned:
        """It never reads a test image's label. With `may_nest`, no test set was given."""
